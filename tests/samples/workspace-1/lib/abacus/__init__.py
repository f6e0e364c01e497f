"""A tiny library, for testing tito."""
