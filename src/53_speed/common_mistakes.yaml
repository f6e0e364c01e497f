prepare:
  Leaves eps out of the folded norm:
    writes: state["running_var"].sqrt()
    instead_of: (state["running_var"] + norm.eps).sqrt()
    sees: >-
      The check cell passes. A deeper test, with a channel whose variance is tiny, asks "Did you
      leave out eps?"
    tell: >-
      A faster model must first be the same model. Compare with the original after each change, one
      layer at a time.
  Folds the scale and forgets the mean:
    writes: state["bias"]
    instead_of: state["bias"] - state["running_mean"] * gain
    sees: Logits that are nowhere near the original's.
    tell: A new model's running mean is 0, which hides this. Test on one that has seen some data.
  Lets the padding hold values:
    writes: max(plane[n], f32(0))
    instead_of: max(plane[n], f32(0)) * keep[n]
    sees: Logits that are only slightly off, such as 0.099 for 0.102.
    tell: >-
      A bias makes the padding nonzero after each layer, and the next convolution reads it. Compare
      one block with the original: the errors start along the edges.
