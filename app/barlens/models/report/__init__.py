"""What a forecast is worth on given rows, beside the naive forecast."""
