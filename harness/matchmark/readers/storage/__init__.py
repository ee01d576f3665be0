"""Byte-level access to files, archives and shards, with size limits."""
