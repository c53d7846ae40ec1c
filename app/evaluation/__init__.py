"""`cimf evaluate`: the comparison of methods on held-out data, and its reports."""
