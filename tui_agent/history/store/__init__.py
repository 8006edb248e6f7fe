"""The database, its formats and the stored versions."""
