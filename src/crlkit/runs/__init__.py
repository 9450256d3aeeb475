"""A trained model: its specification, its folder, and what can be asked of it."""
