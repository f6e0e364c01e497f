"""What quantization and pruning are given."""
