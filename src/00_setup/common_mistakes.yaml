size_in_mb:
  Counts elements, not bytes:
    writes: math.prod(shape) / MB
    instead_of: math.prod(shape) * dtype.itemsize / MB
    sees: 0.75 where 3.0 is expected, and "Yours is the expected value divided by 4."
    tell: Ask how many bytes one float32 takes, and where the dtype keeps that number.

typical_time:
  Takes the mean:
    writes: statistics.mean(wall_times)
    instead_of: statistics.median(wall_times)
    sees: 23 where 5 is expected, with the times that the calls took.
    tell: >-
      One interruption can make a single run many times slower. Have them work out the mean and the
      median of 1, 1 and 100.

trace_memory:
  Counts memory that was in use already:
    writes: peak / MB, after / MB
    instead_of: (peak - before) / MB, (after - before) / MB
    sees: >-
      Both figures are 5 MB too large. The check says to subtract what was in use before the call.
    tell: >-
      The tracer's figures are totals since it started. A measurement of one call is a difference
      between two readings.
