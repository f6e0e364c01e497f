TransformerBlock:
  Drops the residual connection:
    writes: return self.dropout(self.mlp(self.norm2(x)))
    instead_of: return x + self.dropout(self.mlp(self.norm2(x)))
    sees: Zeros, where the check expects the block's input back.
    tell: >-
      Each branch adds to the stream, and does not replace it. Ask what the block should give if its
      branches gave zeros.

GPT:
  Forgets the causal mask:
    writes: is_causal=False
    instead_of: is_causal=True
    sees: >-
      Logits that are only slightly off, such as -0.03349 for -0.03342, which can pass for rounding.
    tell: >-
      A token that can see the next one just copies it. The training loss would look excellent, and
      the generated text would be nonsense.

next_token_loss:
  Does not shift the targets:
    writes: texts[:, :-1], texts[:, :-1]
    instead_of: texts[:, :-1], texts[:, 1:]
    sees: A loss of 1.90 where 1.11 is expected, and "Each target is the token after its input."
    tell: >-
      Write a short text twice, one above the other, and move the lower one left by a token. Each
      column is an input and its target.
