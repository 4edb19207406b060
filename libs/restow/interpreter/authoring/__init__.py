"""The work of `restow interpret`: run an operation (`calls`), `testing`, and `checks`."""
