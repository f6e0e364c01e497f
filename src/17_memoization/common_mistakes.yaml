cache_bytes:
  Counts only the keys:
    writes: batch_size * max_seq_len * num_layers * num_heads * head_dim * itemsize
    instead_of: 2 * batch_size * max_seq_len * num_layers * num_heads * head_dim * itemsize
    sees: 36864 where 73728 is expected.
    tell: Each token leaves a key and a value in every layer.

CacheStores:
  Repeats one store in a list:
    writes: self.keys = [Tensor.wrap(np.zeros(shape, self.dtype))] * num_layers
    instead_of: self.keys = [Tensor.wrap(np.zeros(shape, self.dtype)) for _ in range(num_layers)]
    sees: The check says "Two of the stores are the same array."
    tell: Multiplying a list repeats the same object. Have them evaluate `keys[0] is keys[1]`.

decode_greedily:
  Feeds the whole text again:
    writes: unseen = prompt + chosen
    instead_of: unseen = chosen[-1:]
    sees: A `ValueError` that says that the cache is full.
    tell: >-
      The cache already holds the earlier tokens, so the model now sees them twice. It needs only
      what is new.
