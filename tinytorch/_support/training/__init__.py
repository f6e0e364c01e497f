"""What surrounds a training step: the optimizer's base, checkpoints and progress."""
