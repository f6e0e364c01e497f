scaled_dot_product_attention:
  Leaves out the scale:
    writes: Q @ K.mT
    instead_of: Q @ K.mT / math.sqrt(Q.shape[-1])
    sees: >-
      Weights that are too sharp: 0.98 where 0.88 is expected.
    tell: >-
      A dot product of D random terms grows like the square root of D. Unscaled, the softmax
      saturates and its gradient vanishes.

causal_mask:
  Counts the queries from 0:
    writes: np.arange(queries)
    instead_of: np.arange(keys - queries, keys)
    sees: With 2 queries and 4 keys, the first query sees one key where it should see three.
    tell: >-
      With fewer queries than keys, the queries are the last tokens. A single new token may see
      every key.

heads:
  Reshapes straight to the heads' shape:
    writes: x.reshape(x.shape[0], num_heads, x.shape[1], -1)
    instead_of: x.unflatten(2, (num_heads, -1)).transpose(1, 2)
    sees: The check says "Yours has the right values, in another order."
    tell: >-
      The shape is right and the numbers are not: a reshape never reorders, so one head gets pieces
      of different tokens. Try it on the numbers 0 to 11.
