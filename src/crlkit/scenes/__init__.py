"""Built-in scenes, one file each."""
