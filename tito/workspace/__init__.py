"""A student's folder: making it, working in it, and updating it."""
