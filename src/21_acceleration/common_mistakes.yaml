adam_block:
  Never stores the averages:
    writes: pass
    instead_of: mean[n], square[n] = m, v
    sees: Wrong values, and "This is `mean`."
    tell: >-
      `m` and `v` are numbers in registers, and not views. The first step is right, and every later
      one starts from nothing.

max_pool_block:
  Starts the maximum at 0:
    writes: best = f32(0)
    instead_of: best = planes[p, winner]
    sees: 0 where -2 is expected.
    tell: Ask for the maximum of a window whose pixels are all negative.

absorb:
  Does not correct the earlier total:
    writes: state[1] + added
    instead_of: state[1] * factor + added
    sees: >-
      The maximum is right, and the total is too large: 2.37 for 1.19.
    tell: >-
      The earlier terms were shifted by the old maximum. Work through two blocks of one score each,
      with the larger one second.
