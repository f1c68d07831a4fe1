"""The comparison of the six kinds, and of what makes a forest accurate. docs/models.md shows its result."""
