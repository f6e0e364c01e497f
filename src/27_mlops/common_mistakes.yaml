ks_statistic:
  Keeps the gap's sign:
    writes: (fraction_a - fraction_b).max()
    instead_of: np.abs(fraction_a - fraction_b).max()
    sees: 0 where 0.5 is expected. The check says to take the absolute difference.
    tell: That sees a drift in only one direction. Swapping the two samples should change nothing.

corrected_p_values:
  Does not correct for the number of features:
    writes: np.minimum(p_values, 1)
    instead_of: np.minimum(len(gaps) * p_values, 1)
    sees: P-values that are a third of the expected ones, for three features.
    tell: With 100 features tested at 5%, about five raise an alarm when nothing has changed.

MLOpsPipeline:
  Retrains the model that is in production:
    writes: self.model
    instead_of: copy.deepcopy(self.model)
    sees: The check says "The champion changed. Train a deepcopy of it."
    tell: >-
      Training works in place, so the champion and the challenger are one object, and it has changed
      before any test.
