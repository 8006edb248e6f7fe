"""The input, and the strips above it: completions, the queue and questions."""
