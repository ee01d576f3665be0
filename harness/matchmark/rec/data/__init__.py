"""Events, ratings and the arrays derived from them."""
