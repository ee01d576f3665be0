"""From events to folds."""
