flops:
  Counts a multiplication and an addition as one:
    writes: math.prod(out) * a[-1]
    instead_of: 2 * math.prod(out) * a[-1]
    sees: 420 where 840 is expected.
    tell: That counts multiply-adds, as some papers do. Here each is two floating-point operations.

bytes_held:
  Counts shared memory twice:
    writes: sum(owner_of(array).nbytes for array in arrays)
    instead_of: sum(sizes.values())
    sees: 1200 bytes where 400 is expected, and "These are all one block of memory."
    tell: >-
      A view holds no memory of its own. Ask how much is freed when an array and its transpose both
      go.

median_ms:
  Keeps the warm-up rounds:
    writes: statistics.median(seconds)
    instead_of: statistics.median(seconds[warmup:])
    sees: 9000 ms where 2000 is expected, with the times that the rounds took.
    tell: The first rounds pay for caches and compiling. They are run so that they can be left out.
