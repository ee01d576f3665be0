"""The base classes of policies, learners and instances."""
