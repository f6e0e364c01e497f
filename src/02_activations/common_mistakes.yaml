relu:
  Uses np.max:
    writes: np.max(x, 0)
    instead_of: np.maximum(x, 0)
    sees: The check says "The shape should be (2, 3), not (3,)."
    tell: >-
      `np.max` reduces an array, and its second argument is an axis. `np.maximum` compares element
      by element.

sigmoid:
  Types in the textbook formula:
    writes: 1 / (1 + np.exp(-x))
    instead_of: np.where(x >= 0, 1, small) / (1 + small)
    sees: A `FloatingPointError` for an overflow, though the values would have been right.
    tell: >-
      The formula is right, but `exp(1000)` does not fit in a float. Ask for a form that only ever
      takes `exp` of a number that is at most 0.

softmax:
  Subtracts one maximum for the whole array:
    writes: x.max()
    instead_of: x.max(axis=dim, keepdims=True)
    sees: A `FloatingPointError` for an invalid value, and "Shift each row by its own constant".
    tell: >-
      A row far below the largest one underflows to all zeros, and then divides 0 by 0. Each row
      needs its own shift.
  Leaves out keepdims:
    writes: exponentials.sum(axis=dim)
    instead_of: exponentials.sum(axis=dim, keepdims=True)
    sees: >-
      NumPy's `ValueError`: the shapes (3, 2) and (3,) could not be broadcast together.
    tell: >-
      Have them print the sum's shape, and line it up with the input's from the right. On a square
      input this would be wrong with no error.
