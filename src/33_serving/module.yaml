name: 33_serving
title: Serving
description: An engine that answers many requests at once, with a paged KV cache, shared prefixes and continuous batching.
track: language models
exports_to: tinytorch.generation.serving
dependencies:
  prerequisites: [24_llama]
components: [PagedKVCache, Scheduler, Engine]
learning_objectives:
  - Explain why a step for eight requests costs much less than eight steps for one
  - Keep a KV cache in pages, and share the pages of a common prefix between requests
  - Schedule requests so that they join and leave the batch at any step
  - Measure how long users wait, as the load on a server grows
pedagogy:
  difficulty: Advanced
  time_estimate: 4 hours
glossary:
  paged KV cache: One store of keys and values for all requests, cut into small pages that are handed out as texts grow.
  page table: The list of the pages that hold one request's keys and values, in the order of its text.
  paged attention: Attention that finds each text's keys and values through its page table.
  reference counting: Keeping a count of each thing's users, and freeing it when the count reaches 0.
  static batching: Running a group of requests together until all of them have finished.
  continuous batching: Choosing the batch again before every step, so that requests can join and leave at any time.
  token budget: The most tokens that a server runs in one step.
  chunked prefill: Reading a long prompt in pieces over several steps, so that other replies keep flowing.
  scheduler: The part of a server that chooses the requests for each step.
  preemption: Taking a running request's pages away when memory runs out, and computing them again later.
  time between tokens: The wait between one token of a reply and the next.
  load: The number of requests that reach a server in a second.
hints:
  slots_for:
    - Dividing a position by page_size gives a quotient and a remainder. What does each of them tell you?
    - table[positions // page_size] is each position's page. That page's first slot is its number times page_size.
  page_write:
    - Turn each slot back into a page and an offset. The page size is store.shape[2].
    - With arrays of N pages and N offsets, store[pages, :, offsets] is (N, kv, D). You can assign to it.
  paged_attention:
    - A row's positions are np.arange(lengths[row]). Find their pages and offsets, as you did for writing.
    - keys[pages, :, offsets] is (length, kv, D). Use swapaxes to put the KV heads first.
    - The scores are (kv, heads / kv, length), so the softmax is over dim=2. Reshape the result to (heads, D), and store it in out[row].
  PagePool:
    - Each method changes self.users. Keep self.free equal to the set of pages whose count is 0.
    - A deque has popleft(), append(page) and remove(page).
    - In release, loop over reversed(table). Lower the count first, and append the page only if the count is now 0.
  page_fingerprints:
    - There are len(tokens) // page_size full pages.
    - Keep the latest fingerprint in a variable that starts as b"". Replace it for each page, and append it to the result.
  PagedKVCache:
    - Loop over the text's fingerprints, and stop at the first that is not in self.known.
    - If you leave the last token out of the text, its page is not full, and so has no fingerprint.
    - For each page that you find, call self.share(page), and append it to the table.
  share_budget:
    - Go through the needs in order, and keep track of how much of the budget is left.
    - Each gets min(need, left). Subtract what it got, and not what it needed.
  Scheduler:
    - In make_room, loop over a copy of self.running, since preempt changes the list. One preemption may not free enough.
    - For each request, repeat while it is still in self.running. If grow succeeds, stop; otherwise, preempt.
    - In admit, look at self.waiting[0], and pop it only once it has its pages. Work out `computed` from the reused table before you grow it. If grow fails, release the table and stop.
  Engine:
    - Loop over zip(plan, logits). Each item is ((request, count), row).
    - Add count to request.computed first. The computed tokens are then request.tokens[:request.computed].
    - Call add_token only if request.unread is 0. After that, if request.finish_reason is set, call self.scheduler.remove(request).
