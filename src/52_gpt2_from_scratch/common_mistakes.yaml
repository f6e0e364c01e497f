describe:
  Counts the stored masks as parameters:
    writes: ("lm_head.weight",)
    instead_of: (".attn.bias", ".attn.masked_bias", "lm_head.weight")
    sees: The check cell passes. A deeper test counts 2174 parameters where 2124 is expected.
    tell: >-
      Have them list the file's names and shapes, and say which of those tensors training could
      change.

gpt2_logits:
  Transposes the weights:
    writes: x @ w[f"{name}.weight"].T
    instead_of: x @ w[f"{name}.weight"]
    sees: >-
      NumPy's `ValueError` from `matmul`: "size 144 is different from 48".
    tell: >-
      GPT-2 stores a weight as (inputs, outputs), unlike our `Linear`. Have them print the shape of
      one that is not square.

generate:
  Reads the first position's logits:
    writes: logits[0].argmax()
    instead_of: logits[-1].argmax()
    sees: The same token again and again.
    tell: >-
      Row t predicts the token after token t. Only the last row is about a token that is not known
      yet.
