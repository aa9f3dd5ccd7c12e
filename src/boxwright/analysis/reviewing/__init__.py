"""People mark recorded parts good or bad. The marks give a false reject rate, and labels."""
