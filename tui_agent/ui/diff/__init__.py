"""Changes to files on the screen."""
