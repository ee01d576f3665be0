"""From a model's scores to top-k recommendations."""
