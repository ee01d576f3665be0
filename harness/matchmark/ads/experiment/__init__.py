"""The main process's work: planning tasks and building rows."""
