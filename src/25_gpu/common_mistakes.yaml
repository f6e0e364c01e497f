combine_kernel:
  Gives each thread one element:
    writes: range(cuda.grid(1), min(cuda.grid(1) + 1, len(out)))
    instead_of: range(cuda.grid(1), len(out), cuda.gridsize(1))
    sees: >-
      The first four elements are right and the rest are NaN, with "This is with only 4 threads."
    tell: >-
      The grid may have fewer threads than the array has elements. Each thread goes on in steps of
      the grid's size.

matmul_kernel:
  Refills the tiles too soon:
    writes: pass
    instead_of: |-
      cuda.syncthreads()  # every thread has finished with them, so they can be refilled
    sees: Most elements are wrong, with no pattern, though every index is right.
    tell: >-
      A fast thread overwrites a tile that a slow one is still reading. Shared memory needs a
      barrier after the reads, as well as after the writes.

occupancy:
  Rounds the warps down:
    writes: threads // WARP_SIZE
    instead_of: math.ceil(threads / WARP_SIZE)
    sees: A `ZeroDivisionError`, for a block that is smaller than a warp.
    tell: A block of 33 threads takes two whole warps.
