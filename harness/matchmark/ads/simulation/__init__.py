"""One policy on one stream of queries."""
