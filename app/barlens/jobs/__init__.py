"""Accepting, running and cancelling work."""
