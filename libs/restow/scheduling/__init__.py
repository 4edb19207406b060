"""From a binding, the fleet and its room to the target shares. No I/O."""
