first_difference:
  sameness goes both ways:
  - for position, (a, b) in enumerate(zip(second, first))
  - if not same(b, a)
