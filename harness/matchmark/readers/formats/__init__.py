"""File formats and DataFrames, each opened as a `Sheet` of text cells."""
