"""Whole programs, made from the library."""
