"""Finding where the time and the memory go."""
