"""One adapter for each format. Each yields a `Database`."""
