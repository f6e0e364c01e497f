"""Exporting notebooks into the package."""
