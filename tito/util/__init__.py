"""Plumbing that knows nothing of courses: errors, files, YAML and Python's syntax."""
