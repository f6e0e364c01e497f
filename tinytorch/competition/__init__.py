"""An optimised model, with a score that others can check."""
