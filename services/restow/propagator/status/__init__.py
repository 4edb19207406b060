"""From reports on copies to the status of a binding and its resource. Start at `controller`."""
