"""Conversations and rewards to learn from, and the files that a tuned model is saved in."""
