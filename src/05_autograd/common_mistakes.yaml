backpropagate:
  Overwrites a gradient:
    writes: parent_grad
    instead_of: totals[parent] + parent_grad if parent in totals else parent_grad
    sees: A gradient of 10 where 30 is expected, for the tensor that is used twice.
    tell: >-
      Draw the graph of `x * x`. Two edges lead back to `x`, and the chain rule adds what comes
      along each.

mul_rule:
  Leaves out the upstream gradient:
    writes: grad_a = b
    instead_of: grad_a = grad * b
    sees: 3 where 30 is expected, and "Did you multiply by grad?"
    tell: >-
      `b` is only the local derivative. A rule returns the gradient of the loss, so it multiplies by
      what came from above.

scatter_add:
  Uses += with repeated indices:
    writes: result[key] += values
    instead_of: np.add.at(result, key, values)
    sees: >-
      Only the row whose index repeats is wrong: (5, 6) for (6, 8).
    tell: >-
      NumPy reads all the old values first and then writes, so an index that repeats counts once.
      Try it with the indices `[0, 0]`.

softmax_rule:
  Treats softmax as elementwise:
    writes: grad * out * (1 - out)
    instead_of: out * (grad - row_sums)
    sees: The check says "The gradient of input 0 does not match finite differences."
    tell: >-
      That is only the Jacobian's diagonal. Raising one score lowers every other probability in its
      row.
