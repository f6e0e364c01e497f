"""Notebooks and their cells: the course's copy, a student's, and merges of the two."""
