"""Models that score by a linear map of the user's items."""
