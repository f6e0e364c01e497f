name: 18_kernels
title: Kernels
description: Matrix multiplication by hand, from three loops to vectors, cache blocking and threads.
exports_to: tinytorch.core.kernels
dependencies:
  prerequisites: [00_setup, 01_tensor]
components: [matmul_custom, matmul_vectorized, matmul_simd, matmul_cache_optimized, matmul_parallel]
learning_objectives:
  - Measure a kernel in GFLOP/s against a tuned library
  - Use vector instructions, and keep a tile of results in registers
  - Block and pack a matrix so that it stays in the cache
  - Share the work among threads
pedagogy:
  difficulty: Advanced
  time_estimate: 4 to 5 hours
testing:
  timeout: 90  # the first call of each kernel compiles it
hints:
  triple_loop:
    - One loop for the row of C, one for its column, and one for the sum.
    - The sum runs over A's columns, which are B's rows. Add each product to C with +=.
  blas_product:
    - This rung is NumPy's own matrix product, and takes one line.
  row_kernel:
    - The running sum is a vector. It starts as what c already holds.
    - For each k, multiply row k of b by a broadcast of one element of a, and add it to the sum.
    - fma returns the new sum, so assign it. Store once, after the loop.
  micro_kernel:
    - Write row_kernel six times over, but with only one loop.
    - Use six variables for the six sums. A list or an array of them would live in memory.
    - In the loop, load row k of b once, and use it in all six fmas.
  tile_by_tile:
    - Two loops, one over the rows of C in steps of ROWS and one over its columns in steps of lanes(C).
    - A tile needs whole rows of A and whole columns of B. Pass add_tile three slices.
  pack:
    - For each row of B and each panel, copy a stretch of that row into the panel's row.
    - Lane j of panel p comes from column p * width + j, if B has such a column, and is 0 if not.
    - Slice the stretch first. Its length tells you where the copying stops and the zeros start.
  blocked:
    - The outer two loops choose a block of B. Slice it out, and pack it into `panels`.
    - The last block may be smaller. Take its depth and its width from the slice's own shape.
    - The inner two loops are like tile_by_tile. For a, take only the columns of A that match the
      block's rows. For b, take one panel, cut down to as many rows as the block has.
  in_parallel:
    - Count the panels, rounding up. Each thread takes that over `threads`, rounded up again.
    - Use range with that many columns as its step, and submit one job for each start.
    - Submit all the jobs before you ask any of them for its result.
