"""barlens: train, store and serve models of price bars."""
