"""Tasks, and their serialization between processes."""
