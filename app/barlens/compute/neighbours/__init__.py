"""Each row's nearest hit (same class) and nearest miss (another class), by weighted L1 distance."""
