paged_attention:
  Reads the whole of the last page:
    writes: np.arange(-(-length // page_size) * page_size)
    instead_of: np.arange(length)
    sees: The check says "There is a NaN, so a row has read a slot beyond its length."
    tell: >-
      A page is handed out before it is full. Its other slots hold later tokens, or whatever the
      last user left.

page_fingerprints:
  Hashes each page by itself:
    writes: 'fingerprint(b"", tokens[page * page_size : (page + 1) * page_size])'
    instead_of: 'fingerprint(latest, tokens[page * page_size : (page + 1) * page_size])'
    sees: The check says "These pages follow different texts, so their fingerprints must differ."
    tell: >-
      From the second layer on, a key depends on every token before it. Such a cache would give
      fluent, wrong replies, with no error.

Scheduler:
  Keeps the reused pages of a request that cannot start:
    writes: pass
    instead_of: self.cache.release(table)
    sees: The check says "A request that cannot start must keep no pages."
    tell: >-
      `reuse` has already counted this request as a user. It is tried again at every step, so those
      pages would never be free.

Engine:
  Remembers tokens that have not run:
    writes: self.cache.remember(request.tokens, request.table)
    instead_of: "self.cache.remember(request.tokens[: request.computed], request.table)"
    sees: Two pages are known after the first step, where one is expected.
    tell: >-
      In the middle of a prompt, the later pages are still empty. Another request would share them,
      and attend to whatever was there.
