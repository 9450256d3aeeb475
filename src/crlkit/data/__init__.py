"""The Dataset, its store and its sources."""
