"""Running code in other processes: a lesson's tests, a notebook or a script."""
