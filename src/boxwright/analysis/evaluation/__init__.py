"""How good a detector's boxes and masks are: match, then accumulate, then review."""
