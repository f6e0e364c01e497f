contiguous_strides:
  Includes the dimension's own size:
    writes: shape[dim:]
    instead_of: shape[dim + 1 :]
    sees: The strides (70, 14, 7) where (14, 7, 1) is expected.
    tell: >-
      Draw a 2 by 3 array as one row of memory, and count the cells from one row's start to the
      next. The last stride is always 1.

broadcast_shape:
  Pads on the right:
    writes: b + (1,) * (ndim - len(b))
    instead_of: (1,) * (ndim - len(b)) + b
    sees: Their own `ValueError`, for the shapes (2, 1, 7) and (6, 1), which do broadcast.
    tell: Shapes line up at their ends. Write (2, 3) above (3,), flush right, as in a sum.
  Takes the larger size:
    writes: max(m, n)
    instead_of: n if m == 1 else m
    sees: The shape (1, 3) where (0, 3) is expected, and "1 paired with 0 gives 0."
    tell: >-
      A size of 1 stretches to the other size, even if that is 0. An empty batch must stay empty.

reduced_shape:
  Tests the size instead of the position:
    writes: 1 if size in dims else size
    instead_of: 1 if dim in dims else size
    sees: The shape (5, 2, 7) where (5, 1, 7) is expected.
    tell: >-
      `dims` holds positions in the shape. Have them say aloud what `dims=(0,)` means for the shape
      (4, 5).
