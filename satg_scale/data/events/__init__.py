"""Events: the rows of tables that refer to others, from which histories are made."""
