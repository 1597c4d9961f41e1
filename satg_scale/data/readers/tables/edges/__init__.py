"""A table of edges: its ends, their types, and joining them to the nodes."""
