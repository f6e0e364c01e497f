col2im:
  Assigns where windows overlap:
    writes: under[:, :, :down, :across] = columns[:, i, j].swapaxes(0, 1)
    instead_of: under[:, :, :down, :across] += columns[:, i, j].swapaxes(0, 1)
    sees: >-
      A grid of ones, where the centre should be 4, and "Where windows overlap, their values add
      up."
    tell: A pixel that lies in several windows was used several times, so its gradients add up.

conv2d:
  Adds the bias along the wrong axis:
    writes: out += bias
    instead_of: out += bias[:, None, None]
    sees: >-
      NumPy's `ValueError`: the shapes (2, 6, 3, 4) and (6,) could not be broadcast together.
    tell: >-
      Broadcasting lines shapes up from the right, so a plain vector meets the width. The bias has
      one number for each channel.

max_pool2d_backward:
  Gives the gradient to every pixel that ties:
    writes: pass
    instead_of: unclaimed -= grad_columns[:, i, j]
    sees: Gradients where zeros are expected, and "If pixels tie, only the first gets a gradient."
    tell: >-
      After a ReLU, ties are usual. Only one pixel became the output, so the window's gradients must
      add up to the upstream one.
