"""Finding what changed on disk, and whose change it is."""
