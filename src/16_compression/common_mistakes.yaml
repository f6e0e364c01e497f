global_masks:
  Ranks the weights with their signs:
    writes: weight.ravel()
    instead_of: np.abs(weight).ravel()
    sees: A mask that keeps the right number of weights, but the wrong ones.
    tell: That removes the large negative weights, which matter as much as the large positive ones.

thin_factors:
  Puts the singular values in both factors:
    writes: s[:rank]
    instead_of: np.sqrt(s[:rank])
    sees: The product has 81 where 9 is expected.
    tell: >-
      Multiply the two factors out: each singular value now appears twice.

soft_loss:
  Leaves out the squared temperature:
    writes: (log_p.exp() * (log_p - log_q)).sum(1).mean()
    instead_of: (log_p.exp() * (log_p - log_q)).sum(1).mean() * temperature**2
    sees: The check says "Yours is the expected value divided by 16."
    tell: >-
      The gradient shrinks with the square of the temperature, so without the factor a higher
      temperature also turns the teacher down.
