"""The factor models' compiled loops."""
