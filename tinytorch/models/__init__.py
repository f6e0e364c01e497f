"""Whole models, which can load published weights."""
