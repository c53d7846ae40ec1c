"""JIT support: the `kernel` decorator, its disk cache, and compilation ahead of first use."""
