"""Learning a recipe's image limits from ordinary images."""
