"""The operator's web pages: static files that call the public HTTP routes."""
