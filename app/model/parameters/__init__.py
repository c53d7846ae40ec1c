"""The stored parameters of ranking and similarity, with the computations that need only them."""
