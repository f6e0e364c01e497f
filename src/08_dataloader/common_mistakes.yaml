epoch_order:
  Shuffles every epoch alike:
    writes: default_rng(seed)
    instead_of: default_rng([seed, epoch])
    sees: The check says that two epochs gave the same order.
    tell: The same seed gives the same order. The generator has to depend on the epoch too.

idx_header:
  Reads the sizes as little-endian:
    writes: int.from_bytes(read_exactly(file, 4), "little")
    instead_of: int.from_bytes(read_exactly(file, 4), "big")
    sees: The shape (16908288, 50331648) where (513, 3) is expected.
    tell: Show the four bytes of 28 in the file, `00 00 00 1c`, and read them both ways.

flip_some:
  Flips the caller's images:
    writes: result = images
    instead_of: result = images.copy()
    sees: The check finds its own input changed, and says "Leave the images as they were."
    tell: >-
      The batch may be a view of the dataset, which would then change from epoch to epoch. A
      transform returns a new array.
