best_scales:
  the first divisor replaces every starting value:
  - best, least = (np.ones_like(peaks), np.full_like(peaks, np.inf))
  the errors are in the same order:
  - errors = ((groups - round_to_codes(groups, scales) * scales[:, None]) ** 2).mean(axis=1)
  - errors = ((round_to_codes(groups, scales) * scales[:, None] - groups) ** 2).sum(axis=1)
  either of two equal errors is the least:
  - best, least = (np.where(errors <= least, scales, best), np.minimum(errors, least))
