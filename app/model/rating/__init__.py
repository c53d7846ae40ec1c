"""The rating head: CIMF as variational matrix factorisation, with biases and learned priors."""
