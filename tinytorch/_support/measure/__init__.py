"""Timelines, engines, sweeps and reports, for profiling and benchmarking."""
