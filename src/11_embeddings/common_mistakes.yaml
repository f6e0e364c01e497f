sum_by_token:
  Uses += with repeated ids:
    writes: flat[indices.ravel()] += grad.ravel()
    instead_of: np.add.at(flat, indices.ravel(), grad.ravel())
    sees: >-
      Only the repeated id's row is wrong: (100, 200) for (101, 202).
    tell: >-
      With an array of indices, `+=` counts a repeated index once. The commonest tokens would lose
      most of their gradient.

add_positions:
  Ignores start:
    writes: |-
      table[: x.shape[-2]]
    instead_of: |-
      table[start : start + x.shape[-2]]
    sees: With `start=1`, the table's gradient is in the wrong rows.
    tell: >-
      In generation, the new token comes alone but is not the first. `start` says how many came
      before it.

bigram_probabilities:
  Normalizes the columns:
    writes: counts.sum(axis=0, keepdims=True)
    instead_of: counts.sum(axis=1, keepdims=True)
    sees: A table of the right shape, whose rows do not add up to 1.
    tell: >-
      Ask what must add up to 1: all the tokens that could follow one given token, which is a row.
