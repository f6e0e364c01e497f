rms_norm:
  Sums the squares:
    writes: (x * x).sum(axis=-1, keepdims=True)
    instead_of: (x * x).mean(axis=-1, keepdims=True)
    sees: The check says "Yours is 0.7071 times the expected value."
    tell: >-
      That divides by the vector's length, which grows with its width. Read the name backwards:
      square, mean, root.

rope:
  Rotates the gradient forwards:
    writes: rope_forward(grad, cos, sin)
    instead_of: rope_forward(grad, cos, -sin)
    sees: The forward pass is right, but every element of the gradient differs.
    tell: The gradient goes through the transpose, and a rotation's transpose turns the other way.

GroupedQueryAttention:
  Rotates the values too:
    writes: v = apply_rope(self.split(self.v_proj(x)), cos, sin)
    instead_of: v = self.split(self.v_proj(x))
    sees: An output of the right shape, in which every element differs.
    tell: >-
      Position should change where a token looks, and not what it reads there. The angles cancel
      only in the product of a query and a key.

pack_int4:
  Subtracts 8 while the nibbles are unsigned:
    writes: np.concatenate([packed & 15, packed >> 4], axis=-1) - 8
    instead_of: np.concatenate([packed & 15, packed >> 4], axis=-1).astype(np.int8) - 8
    sees: The codes 248 and 255, where -8 and -1 are expected.
    tell: An array of uint8 stays uint8 when a number is subtracted, so it wraps around below zero.

best_scales:
  Chooses one divisor for all the groups:
    writes: "** 2).sum()"
    instead_of: "** 2).sum(axis=1)"
    sees: One group's scale is wrong, with the hint "Each group chooses for itself."
    tell: Each group stores its own scale, so letting each choose costs no more bits.
