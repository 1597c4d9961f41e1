"""What a graph is read as: a `Database` of tables, and the `Schema` that gives their meaning."""
