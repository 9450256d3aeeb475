"""Pictures, videos and arrays, from files to stored observations."""
