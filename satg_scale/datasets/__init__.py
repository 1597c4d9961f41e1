"""Public data sets by name, and synthetic generators."""
