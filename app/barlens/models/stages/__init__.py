"""The fitted steps of a model: their arrays, and how each is applied. `fitting` makes them."""
