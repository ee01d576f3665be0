"""`Table` and `Column`: headers, roles and parsed values for every kind of input."""
