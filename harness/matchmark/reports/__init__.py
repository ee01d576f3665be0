"""Results as text, tables and pages. All decisions come from `results.analysis`."""
