"""Drawing rows of styled text, quickly."""
