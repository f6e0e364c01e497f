snake:
  Divides by an alpha of 0:
    writes: sine / alpha
    instead_of: sine / np.where(alpha == 0, 1, alpha)
    sees: NaN where 3 is expected.
    tell: >-
      Alpha is learned, so it can be 0. Ask for the limit there, and make the divisor safe before
      dividing.

snake_gradient:
  Leaves out the upstream gradient:
    writes: 1 + (2 * angle).sin()
    instead_of: grad * (1 + (2 * angle).sin())
    sees: >-
      The check cell passes. A deeper test finds that the gradient does not match finite
      differences.
    tell: >-
      The derivative is only the local part. A test that calls `.sum().backward()` has an upstream
      gradient of 1, and hides this.

snake_result:
  Gives the input's shape as the result's:
    writes: x.shape, x.dtype
    instead_of: broadcast_shape(x.shape, alpha.shape), x.dtype
    sees: The shape (4, 1) where (4, 3) is expected.
    tell: Alpha can stretch `x` too. The compiler believes this shape without running the op.
