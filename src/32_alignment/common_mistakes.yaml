group_advantages:
  Takes one mean for the whole batch:
    writes: mean = groups.mean()
    instead_of: mean = groups.mean(axis=1, keepdims=True)
    sees: Every advantage differs, and those of the first row are all negative.
    tell: >-
      That would praise any reply to an easy prompt, and blame any reply to a hard one. A reply is
      compared only with others to the same prompt.

clipped_objective:
  Only clamps:
    writes: return clamped * advantages
    instead_of: return (ratios * advantages).minimum(clamped * advantages)
    sees: 0.8 where 0.5 is expected, and -1.2 where -1.5 is.
    tell: >-
      A token that has moved the wrong way would lose its gradient, and could never come back. Each
      graph is flat on one side only.

GRPOTrainer:
  Renews the old policy at every update:
    writes: "if True:"
    instead_of: "if old is None:"
    sees: The check says "Keep `old` as it was."
    tell: >-
      The ratio would always be 1, so nothing would ever be clipped. "Old" means the policy that drew
      the replies.
