"""The given half of lesson 21's backend: its threads, its remaining kernels, and their ops."""
