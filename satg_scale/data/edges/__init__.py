"""Edges that are more than their two ends: their schema, and their packed records."""
