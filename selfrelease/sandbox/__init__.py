"""Isolation for all code that comes from a blueprint or a model."""
