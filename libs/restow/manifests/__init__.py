"""Read users' files."""
