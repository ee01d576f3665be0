"""Bids, queries, graphs and impression logs, read as a `Workload`."""
