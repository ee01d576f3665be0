"""Hooks, the registry of plugin classes, and specs."""
