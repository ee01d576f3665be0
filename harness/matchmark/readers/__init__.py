"""Readers that turn files and DataFrames into events and markets."""
