name: 29_recurrent
title: Recurrent networks
description: Networks that read a sequence one step at a time, their gradient through time, the LSTM and the GRU.
track: architectures
exports_to: tinytorch.core.recurrent
dependencies:
  prerequisites: [07_training]
components: [RNNCell, LSTMCell, GRUCell, RNN, LSTM, GRU]
learning_objectives:
  - Build a recurrent cell, and unroll it over a sequence
  - Compute backpropagation through time by hand, and measure how the gradient vanishes
  - Build the LSTM and the GRU, and explain why their memory lasts
  - Train on a long text with truncated backpropagation, and make the model write
pedagogy:
  difficulty: Advanced
  time_estimate: 4 hours
glossary:
  time step: One position in a sequence.
  recurrent neural network (RNN): A network that reads a sequence one step at a time, with the same weights, and carries a state from each step to the next.
  hidden state: The vector in which a recurrent network keeps a summary of all that it has read so far.
  recurrent cell: The computation that makes a recurrent network's next state from one input and the old state.
  unrolling: Running a recurrent cell once for each time step, which makes it a deep network whose layers share their weights.
  backpropagation through time (BPTT): Backpropagation through an unrolled recurrent network, from the last time step to the first.
  long short-term memory (LSTM): A recurrent network with a memory that only its three gates can change or show.
  cell state: An LSTM's memory, which passes from step to step without going through a matrix or an activation.
  input gate: The gate that decides how much an LSTM writes to its cell state.
  forget gate: The gate that decides how much of its cell state an LSTM keeps.
  output gate: The gate that decides how much of its cell state an LSTM shows in its hidden state.
  gated recurrent unit (GRU): A recurrent network with two gates and no cell state, which replaces whatever part of its state it does not keep.
  reset gate: The gate that decides how much a GRU's old state counts in the candidate for its new one.
  update gate: The gate that decides how much of its old state a GRU keeps.
  truncated BPTT: Training on a long sequence in chunks, passing the state from each chunk to the next but stopping the gradient between them.
  bidirectional: Having a second recurrent layer that reads the sequence from its end, so that each output depends on all of it.
  packed sequence: A batch of sequences of different lengths, stored without padding, so that a recurrent layer stops at the end of each.
hints:
  rnn_step:
    - The part from the input is given. The part from the state is one call of `linear`.
    - Add from_input to linear(h, weight_hh, bias_hh), and give the sum to `activation`.
  unroll:
    - Start with an empty list. Each time round the loop, `step` gives you two things.
    - Assign the second of them to `state` itself, so that the next step gets it. Append the first to the list.
    - After the loop, return stack(the list), and the state.
  rnn_step_backward:
    - Find D first. All three gradients are made from it.
    - new_h is the output of tanh, so the slope is 1 - new_h ** 2. Do not take tanh again.
    - The gradient for from_input is D itself. The other two are matrix products, and the weight's uses the old h.
  backward_through_time:
    - Loop over t from T - 1 down to 0, as with reversed(range(T)).
    - The upstream gradient for step t is upstream[t] + grad_h. Its new_h is states[t + 1], and its h is states[t].
    - Of the step's three results, store the first in grad_inputs[t], let the second replace grad_h, and add the third to grad_weight.
  gradient_by_step:
    - Call the layer on x, and not on `inputs`. The last output is outputs[-1].
    - grad(total, x)[0] has the shape of x. Its .numpy() is an array.
    - Take np.abs first, and then the mean over the axes 1 and 2.
  lstm_step:
    - Start with the same sum as in rnn_step, but with no activation. Cut it into i, f, g and o.
    - Three of the pieces go through sigmoid, and g goes through tanh.
    - Compute the new c first, with * and not @. The new h uses the tanh of the new c.
  gru_step:
    - Call chunk(3, dim=1) twice, once on from_input and once on the result of `linear`.
    - The two gates add their two pieces. For the candidate, multiply the state's piece by r before you add.
    - z multiplies the old h, and 1 - z multiplies the candidate.
  train_truncated:
    - Loop over range(0, len(inputs), chunk_size), and slice the same rows from inputs and targets. A slice may run past the end.
    - Reshape the logits to (-1, logits.shape[-1]), and the targets to (-1,).
    - The order is zero_grad, backward, clip_grad_norm, step.
    - Set the state to None before the loop. At the end of each turn, set it to (h.detach(), c.detach()).
  continue_text:
    - Keep a list of the ids that the model has not read yet. At first that is the prompt, and later it is just the newest id.
    - np.array(ids)[:, None] has the shape (T, 1). Pass the state to the model, and keep the one that it returns.
    - The logits are (T, 1, vocab_size), so give `choose` logits[-1, 0].
