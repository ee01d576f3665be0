"""What runs in the main process: planning, tuning and rows."""
