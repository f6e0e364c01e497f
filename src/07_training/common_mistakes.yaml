train_loop:
  Never clears the gradients:
    writes: pass
    instead_of: optimizer.zero_grad()
    sees: >-
      The first two losses are right and the later ones are wrong. The check asks whether they
      cleared the gradients.
    tell: >-
      `backward` adds to `.grad`. Have them print one gradient after each of two equal batches.

clip_gradients:
  Clips each element:
    writes: np.clip(each, -max_norm, max_norm, out=each)
    instead_of: each *= max_norm / norm
    sees: Values that are too large, and "Scale the arrays in place, all by one factor."
    tell: >-
      That changes the gradient's direction. Clipping by norm shortens the whole vector by one
      factor.

train_with_early_stopping:
  Keeps the best state without copying it:
    writes: model.state_dict()
    instead_of: |-
      {name: tensor.clone() for name, tensor in model.state_dict().items()}
    sees: >-
      The model ends with a weight of 7.5 where 6 is expected, and "Did you clone the best state?"
    tell: >-
      A state dict shares its memory with the model, so the saved weights go on training. PyTorch
      has the same trap.
