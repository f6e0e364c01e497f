triple_loop:
  Assigns instead of adding:
    writes: C[i, j] = A[i, p] * B[p, j]
    instead_of: C[i, j] += A[i, p] * B[p, j]
    sees: >-
      Every element is wrong. The check says that it should be what `C` held before, plus every term
      of the product.
    tell: Only the last term of the dot product is left. Every kernel in this lesson adds to `C`.

row_kernel:
  Starts the sum from zero:
    writes: total = broadcast(np.float32(0))
    instead_of: total = load(c, 0, 0)
    sees: Nearly every element is off by a little, such as -17 for -16.
    tell: >-
      The later kernels call this once for each block of the inner dimension, so it must add to what
      `c` holds.

attainable:
  Takes the higher of the two roofs:
    writes: max(peak_gflops, flops / bytes_moved * gb_per_s)
    instead_of: min(peak_gflops, flops / bytes_moved * gb_per_s)
    sees: The check says "Yours is 10 times the expected value."
    tell: Both are limits, and a kernel cannot pass either. Point to the roofline's two lines.
