"""Measuring models and operators fairly."""
