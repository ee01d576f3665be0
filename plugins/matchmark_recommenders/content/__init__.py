"""Content-based filtering."""
