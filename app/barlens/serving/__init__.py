"""Answering requests from stored models."""
