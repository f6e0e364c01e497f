Windows:
  Forgets that the last window needs a target:
    writes: len(self.ids) // self.context
    instead_of: max(len(self.ids) - 1, 0) // self.context
    sees: 2 windows of 3 in 6 ids, where 1 is expected.
    tell: A window of n inputs takes n + 1 ids. Try 8 ids with a context of 4.

padded_batch:
  Pads the targets with 0:
    writes: np.zeros_like(inputs)
    instead_of: np.full_like(inputs, IGNORED)
    sees: 0 in the targets where -100 is expected.
    tell: >-
      0 is a real token, so the model would be trained to predict padding. The loss skips only
      `IGNORED`.

prepare_training_data:
  Trains the tokenizer on all the text:
    writes: self.tokenizer.train(text)
    instead_of: self.tokenizer.train(training_text)
    sees: A vocabulary of 260 where 258 is expected, and "This text has only two merges to learn".
    tell: >-
      The vocabulary is learned too. If it has seen the held-out text, the evaluation is no longer
      of unseen text.
