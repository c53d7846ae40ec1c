"""The HTTP API: routes, their schemas, middleware and per-worker server state."""
