"""Item and user tables, read as `Features`."""
