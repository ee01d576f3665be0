"""The linear models' compiled loops."""
