"""The result file, its statistics, and comparing two results."""
