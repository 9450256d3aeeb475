"""The training loop and the Run."""
