"""The reader of the user's own tables, which DuckDB parses and joins by id."""
