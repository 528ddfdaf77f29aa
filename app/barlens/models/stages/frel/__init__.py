"""FREL: feature weighting as regularised energy-based learning."""
