"""Track-independent task execution, in workers or on a cluster, and the result cache."""
