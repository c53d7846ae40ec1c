"""The output of `cimf evaluate`, for the terminal and as an HTML page."""
