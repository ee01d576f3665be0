"""Utilities that are independent of recommenders and ads."""
