"""ASGI middleware, outermost first: observability, request checks and the fast path."""
