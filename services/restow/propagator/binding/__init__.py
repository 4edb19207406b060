"""From a resource and the policies that select it to its binding, which the scheduler fills in."""
