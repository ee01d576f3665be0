"""Statistics, winners and comparability, as typed records."""
