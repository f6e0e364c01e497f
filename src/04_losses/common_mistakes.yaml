log_softmax:
  Subtracts the log-sum-exp from the raw logits:
    writes: return x - logsumexp_forward(x, dim)
    instead_of: return shifted - np.log(total)
    sees: >-
      Only the row near a million is wrong, and only slightly: -2.125 for -2.126928.
    tell: >-
      It is right in algebra. But float32 keeps about seven digits, and a logit of a million uses
      them all. Shift first, and never add the maximum back.

cross_entropy:
  Picks whole columns:
    writes: log_probs[:, labels]
    instead_of: log_probs[np.arange(len(labels)), labels]
    sees: The check says "The shape should be (3,), not (3, 3)."
    tell: >-
      A colon takes every row for each label. Two arrays of indices pick one element for each pair.

binary_cross_entropy:
  Does not limit the logarithm:
    writes: np.log(p)
    instead_of: np.maximum(np.log(p), -100)
    sees: NaN where 0 is expected, and infinity where 100 is.
    tell: >-
      0 times infinity is NaN, so the term that should vanish spoils the sum. Limit each logarithm
      before multiplying.
