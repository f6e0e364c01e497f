time_batch:
  Reads the clock before the work has finished:
    writes: pass
    instead_of: |-
      synchronize()  # so that all of ours is
    sees: 0 seconds where 2.25 is expected.
    tell: On a GPU, a call only queues the work. Without waiting, this times the queueing.

measure:
  Skips the warm-up:
    writes: pass
    instead_of: |-
      work()  # the warm-up
    sees: The check counts the calls, and says that 16 are missing.
    tell: A first call may compile. It then looks long enough by itself, so the batch never grows.

time_budget:
  Adds the time for arithmetic and for memory:
    writes: fused = arithmetic + row["least_bytes"] / (gb_per_s * 1e9)
    instead_of: fused = max(arithmetic, row["least_bytes"] / (gb_per_s * 1e9))
    sees: The roofline's part is 0.45 ms where 0.4 is expected.
    tell: A processor computes while it fetches. The roofline takes the slower of the two.
