affine_codes:
  Converts to int8 before clipping:
    writes: np.clip((np.round(x / scale) + zero_point).astype(np.int8), -128, 127)
    instead_of: np.clip(np.round(x / scale) + zero_point, -128, 127).astype(np.int8)
    sees: >-
      Only the value that is out of range is wrong: 116 for 127.
    tell: An int8 wraps around, so 130 has become -126 before the clip sees it.
  Subtracts the zero point in int8:
    writes: (codes - zero_point)
    instead_of: (codes.astype(np.float32) - zero_point)
    sees: >-
      Only the largest values are wrong, and they have turned negative: -1.02 for 4.1.
    tell: 127 minus -128 is 255, which no int8 holds. Convert first.

group_scales:
  Forgets the absolute value:
    writes: np.maximum.reduceat(weight, starts, axis=1)
    instead_of: np.maximum.reduceat(np.abs(weight), starts, axis=1)
    sees: Scales that are too small, and one that is negative.
    tell: >-
      A symmetric grid has to reach the weight that is furthest from 0, and that may be a negative
      one.
