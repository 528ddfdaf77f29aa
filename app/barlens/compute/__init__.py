"""Device choice, the context pool, and the numerical primitives."""
