"""Times, and the checks that keep the future out of a backtest."""
