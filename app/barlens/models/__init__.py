"""Fitting, scoring, applying and saving models. No HTTP or SQL."""
