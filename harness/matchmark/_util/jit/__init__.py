"""Compiled kernels and their disk cache."""
