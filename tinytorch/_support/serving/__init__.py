"""What the serving lesson is given, and the HTTP server around its engine."""
