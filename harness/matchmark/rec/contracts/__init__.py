"""The base classes of recommenders, metrics and splits."""
