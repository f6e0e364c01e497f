bootstrap_interval:
  Resamples without replacement:
    writes: rng.permutation(samples)
    instead_of: rng.choice(samples, len(samples))
    sees: >-
      An interval with no width: (0.8, 0.8) where (0.72, 0.88) is expected.
    tell: >-
      A shuffle has the same samples, and so the same median. The variation comes from drawing some
      twice and others not at all.

interleaved:
  Runs the works in one order:
    writes: range(len(works))
    instead_of: rng.permutation(len(works))
    sees: The check says "The same one always went first."
    tell: >-
      Whatever runs second always inherits the first one's caches. A random order spreads that over
      all of them.

pareto_frontier:
  Lets a point dominate itself:
    writes: return never_worse
    instead_of: return never_worse and sometimes_better
    sees: The frontier is an empty list.
    tell: Every point is no worse than itself. To dominate, it must also be better in something.
