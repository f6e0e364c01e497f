"""Scoring submissions, and a class's gradebook."""
