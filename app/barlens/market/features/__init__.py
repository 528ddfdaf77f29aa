"""How bars become the rows that a model sees."""
