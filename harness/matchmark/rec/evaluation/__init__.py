"""What runs in a worker: one model on one fold."""
