"""Labels and splits: what they mean, and which example each belongs to."""
