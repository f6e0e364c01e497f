"""What compiled kernels share: SIMD, hardware facts, input checks and the cache."""
