"""What everything stands on: ops, hooks, storage, dtypes and arguments."""
