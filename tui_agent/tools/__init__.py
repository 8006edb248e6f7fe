"""What the model can do: a registry, and one file per tool."""
