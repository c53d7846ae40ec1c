"""What a worker needs to serve routes: authorization, limits, executors, parsing and metrics."""
