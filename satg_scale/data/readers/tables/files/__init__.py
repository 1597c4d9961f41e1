"""Finding the files of a table, and opening them in DuckDB."""
