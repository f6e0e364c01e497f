engine:
  Overwrites a gradient:
    writes: gradients[operand] = grad
    instead_of: gradients[operand] = gradients.get(operand, 0) + grad
    sees: A gradient of 4 where 5 is expected, and "x is used twice."
    tell: A value that is used twice gets a gradient from each use. Try `x * x` by hand.
  Does not undo broadcasting:
    writes: rule(gradients[value])
    instead_of: _unbroadcast(rule(gradients[value]), operand.shape)
    sees: >-
      The check cell passes. A deeper test says "The shape should be (), not (3,)", and prints the
      function.
    tell: >-
      A gradient has its operand's shape. Whatever was stretched on the way forward is summed on the
      way back, best in one place for all ops.

array_ops:
  Uses += with repeated rows:
    writes: total[indices] += grad
    instead_of: np.add.at(total, indices, grad)
    sees: >-
      Only the repeated row is wrong: (10, 1) for (20, 2).
    tell: With an array of indices, `+=` counts a repeated index once.
