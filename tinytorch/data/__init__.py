"""Feeding data to a model."""
