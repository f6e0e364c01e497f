"""Gradescope's autograder: the zip that sets it up, and the program that it runs."""
