"""The ad track, from markets to rows."""
