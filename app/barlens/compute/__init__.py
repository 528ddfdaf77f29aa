"""Device choice, the context pool, and the numerical primitives."""

import os

# pyopencl reads this as it is imported. Its own cache fails in a read-only home, and drivers
# keep their own.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
