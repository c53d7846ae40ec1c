"""Sparse matrices in a form that kernels accept, and top-k products of them."""
