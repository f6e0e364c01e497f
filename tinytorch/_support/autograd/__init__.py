"""The given half of lesson 05: plain gradient rules, and the checks of a backward pass."""
