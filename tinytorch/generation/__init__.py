"""Making a language model write faster."""
