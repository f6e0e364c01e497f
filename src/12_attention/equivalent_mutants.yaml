attention_gradients:
  a dot product commutes:
  - grad_scores -= np.vecdot(weights, grad_scores)[..., None]
