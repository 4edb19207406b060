"""Adds up the room on the nodes, within limits on topology domains such as zones."""
