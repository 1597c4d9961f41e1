"""Node classification on graphs too large for one machine's memory."""
