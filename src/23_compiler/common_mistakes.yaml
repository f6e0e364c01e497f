remove_dead_code:
  Removes ops that have effects:
    writes: |-
      if name in live:
    instead_of: |-
      if name in live or node.has_effect:
    sees: The `rand` op is missing, and the check says that it has a side effect.
    tell: >-
      A draw that nobody reads still moves the generator, so removing it changes every later draw.

fold_constants:
  Folds a node that has no inputs:
    writes: not node.has_effect and all(source.op == "constant" for source in sources)
    instead_of: |-
      sources and not node.has_effect and all(source.op == "constant" for source in sources)
    sees: >-
      A `ValueError`: "an input cannot be run".
    tell: >-
      `all` of an empty list is true, so the graph's own inputs count as constant.

merge_duplicates:
  Merges ops that have effects:
    writes: |-
      if node.key in first_with_key:
    instead_of: |-
      if node.key in first_with_key and not node.has_effect:
    sees: One `rand` where two are expected, and "Never merge a node that has a side effect."
    tell: Two random draws look the same and are not. Ask what `rand() - rand()` would become.
