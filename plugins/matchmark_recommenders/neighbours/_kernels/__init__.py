"""The compiled loops of the neighbour models."""
