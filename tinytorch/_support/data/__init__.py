"""Reading data files, and collating samples into batches."""
