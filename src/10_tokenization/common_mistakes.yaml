CharTokenizer:
  Does not sort the vocabulary:
    writes: list(set("".join(texts)))
    instead_of: sorted(set("".join(texts)))
    sees: The right characters in a wrong order, which can change when the kernel restarts.
    tell: >-
      A set of strings has another order each time Python starts, so yesterday's model would read
      other letters.

count_pairs:
  Counts each word once:
    writes: counts[pair] += 1
    instead_of: counts[pair] += count
    sees: >-
      The right pairs, with counts that are too low: 2 where 7 is expected.
    tell: >-
      `words` holds each different word once, with how often it occurs. A pair in a common word is a
      common pair.

decode_tokens:
  Decodes each token by itself:
    writes: |-
      "".join(bytes_to_text(vocab[token]) for token in ids)
    instead_of: bytes_to_text(b"".join(vocab[token] for token in ids))
    sees: Two replacement characters in place of the é of "café".
    tell: >-
      One character can be several bytes, in different tokens. Show `"é".encode()`, and decode each
      half.
