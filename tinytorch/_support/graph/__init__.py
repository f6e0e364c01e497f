"""The graph type, and the tracing base that fills it."""
