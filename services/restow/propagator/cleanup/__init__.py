"""From a copy that a member no longer needs to its deletion or release. Start at `decision`."""
