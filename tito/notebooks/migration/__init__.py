"""Bringing a notebook of format 1 to format 2: new given code, and new names in the rest."""
