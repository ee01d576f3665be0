"""Ratings and event logs, read as a `Dataset`."""
