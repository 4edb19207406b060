"""From the target shares to the next safe write of a binding. No I/O."""
