"""The given half of lesson 30: what a step depends on, and its way from ops to launches."""
