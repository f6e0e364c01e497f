linear:
  Forgets the transpose:
    writes: x.reshape(-1, x.shape[-1]) @ weight
    instead_of: x.reshape(-1, x.shape[-1]) @ weight.T
    sees: NumPy's long `ValueError` about a "mismatch in its core dimension".
    tell: >-
      The weight has a row for each output, as in PyTorch. Write both shapes down, and look for the
      inner sizes.

dropout_mask:
  Does not scale the survivors:
    writes: survivors
    instead_of: survivors * (1 / (1 - p))
    sees: The mask holds 0 and 1, where 0 and 1.25 are expected.
    tell: >-
      Without the scale, the next layer's input is smaller in training than in evaluation. Ask for
      the mean of the mask.

MultilayerPerceptron:
  Keeps the layers in a plain list:
    writes: self.layers = layers
    instead_of: self.layers = Sequential(*layers)
    sees: >-
      The model has no parameters at all. The check says that `walk` cannot find layers in a plain
      list.
    tell: >-
      A list cannot be called, and `walk` does not look inside one. Even with a loop in `forward`,
      the optimizer would never get these parameters.
