descend:
  Makes a new array:
    writes: param = param - lr * direction
    instead_of: param -= lr * direction
    sees: The weights have not moved, and the check says "Change the array in place."
    tell: Assignment binds the local name to a new array. Ask which array the model still holds.

step_groups:
  Does not keep the new state:
    writes: state.get(parameter, {})
    instead_of: state.setdefault(parameter, {})
    sees: In the second step, each parameter's count of visits is 1 again, where 2 is expected.
    tell: >-
      `get` returns a new dict without storing it, so the optimizer forgets everything between
      steps.

adam_step:
  Leaves out the first average's bias correction:
    writes: descend(param, mean / divisor, lr)
    instead_of: descend(param, mean / divisor, lr / (1 - beta1**step))
    sees: The first step is a tenth of its size, and the check asks "Did you correct both averages?"
    tell: >-
      The average starts at 0, so after one step it is a tenth of the gradient. Work the first step
      by hand.
