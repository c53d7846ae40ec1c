"""`python -m app.model.compiling` fills the kernel cache, for example while building an image."""

from app.numerics.jit.precompile import load_kernels

if __name__ == "__main__":
    load_kernels("serving", "training", progress=print)
