overfit_one_batch:
  Takes a new batch at each step:
    writes: loss = run.loss(*next(iter(run.batches())))
    instead_of: loss = run.loss(*batch)
    sees: A last loss of about 0.2 where 0 is expected, and "Is the batch always the same?"
    tell: >-
      The test asks whether the model can memorize anything at all, so the batch has to stay the
      same.

parameter_report:
  Remembers the parameters without copying them:
    writes: parameter.numpy()
    instead_of: parameter.numpy().copy()
    sees: >-
      The check says that the healthy run's weights do change, and shows their report with ratios of
      0.
    tell: The optimizer works in place, so "before" changes too, and every update looks like 0.

capture_activations:
  Leaves the layers patched:
    writes: pass
    instead_of: del layer.forward
    sees: The check cell passes. A deeper test says "A hook is still in place afterwards."
    tell: >-
      A tool must leave the model as it found it, even after an error. That is a job for `finally`.
