"""Checks for those who write lessons."""
