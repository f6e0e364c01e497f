folded:
  Does not scale the mean:
    writes: bias * gain - mean + beta
    instead_of: (bias - mean) * gain + beta
    sees: The weights are right, and a bias is 7 where 2 is expected.
    tell: >-
      Write batch normalization of `w x + b` out in full, and collect the terms that have no `x`.

ratios_to:
  Turns the speed-up upside down:
    writes: ours["latency_ms"] / baseline["latency_ms"]
    instead_of: baseline["latency_ms"] / ours["latency_ms"]
    sees: A `speedup` of 2 where 0.5 is expected.
    tell: >-
      A model that takes half the time should score 2. Where less is better, the baseline goes on
      top.

ablation:
  Runs every variant on the same model:
    writes: result = model
    instead_of: result = copy.deepcopy(model)
    sees: The check cell passes. A deeper test says "The steps changed the caller's model."
    tell: >-
      A step may work in place, so each variant inherits the steps that it was meant to leave out.
