"""The steps of a model. Each kind has a folder: `stage` applies it, and `fit` makes it."""
