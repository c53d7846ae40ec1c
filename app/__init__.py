"""cimf: a recommendation service."""
