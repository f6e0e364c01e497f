"""Training a published model further."""
