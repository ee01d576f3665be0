"""The recommender track, from events to rows."""
