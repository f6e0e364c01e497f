"""The course's command line: it orders, exports and tests lessons."""

__version__ = "0.1.0"
