"""The worker tasks: revenues, optima and guarantees."""
