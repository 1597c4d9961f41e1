"""Column encoders, which turn the cells of a column into numbers."""
