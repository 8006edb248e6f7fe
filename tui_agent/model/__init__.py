"""Wire protocols in, typed deltas out."""
