backward_through_time:
  Drops the gradient from the next step:
    writes: whole = upstream[t]
    instead_of: whole = upstream[t] + grad_h
    sees: The last step's gradient is right, and the earlier ones are 0.
    tell: >-
      Each state is used twice: as an output, and by the next step. Draw both arrows.

rnn_step_backward:
  Applies tanh a second time:
    writes: 1 - np.tanh(new_h) ** 2
    instead_of: 1 - new_h**2
    sees: Every element of the gradient for `from_input` differs from autograd's.
    tell: >-
      `new_h` has been through `tanh` already, and the derivative is written in terms of that
      output.

train_truncated:
  Carries the state with its graph:
    writes: state = h, c
    instead_of: state = h.detach(), c.detach()
    sees: The check says "Detach both h and c before the next chunk."
    tell: >-
      The next chunk's backward pass runs into the previous chunk's graph, which has been freed. It
      needs only the state's numbers.
