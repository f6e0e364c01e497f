"""The given half of lesson 26: starting ranks, ending them together, and imitating them."""
