"""What the layers share: the Module shell, and the checks on what layers and losses are given."""
