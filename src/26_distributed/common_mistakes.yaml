reduce_scatter:
  Overwrites the partial sum:
    writes: partial_sum[...] = incoming
    instead_of: partial_sum += incoming
    sees: Every rank has the same array, with no sums in it. The check says to add with `+=`.
    tell: >-
      The first half of the ring adds, and only the second half copies. Act it out with three
      students and three cards each.

rank_indices:
  Gives each rank a shuffle of its own:
    writes: epoch_order(count, seed + rank, epoch)
    instead_of: epoch_order(count, seed, epoch)
    sees: Other indices than the expected ones.
    tell: >-
      The ranks deal from one deck. With different orders, some samples are used twice and others
      never.

average_bucket:
  Adds the gradients without weighting them:
    writes: pass
    instead_of: mine *= share
    sees: The check says "Yours is 3 times the expected value."
    tell: >-
      Allreduce gives a sum. Each rank's gradient is a mean over its own samples, so it counts for
      its share of the whole batch.
