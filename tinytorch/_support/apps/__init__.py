"""The model registry, the competition, and a language model as one file."""
