"""Variables, graphs, settings, errors, discovery and safe file writing."""
