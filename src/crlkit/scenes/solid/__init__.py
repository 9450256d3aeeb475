"""Three-dimensional scenes: one description, drawn by either renderer."""
