"""The given half of lesson 23: fusion groups, their kernels, and compiled functions."""
