"""Looking back at scores: `evaluate` sets them against later labels, and `compare` two runs."""
