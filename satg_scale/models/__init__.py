"""What learns: rows in, a task's scores out."""
