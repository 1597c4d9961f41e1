"""Columns of times: reading them, checking their ranges, and cutting edges off."""
