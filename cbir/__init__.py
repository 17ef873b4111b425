"""Find the pictures that show the same thing, where in them, and whether mirrored."""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so that `import cbir` does not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
