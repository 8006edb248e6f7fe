"""Planning a take-back, and carrying it out."""
