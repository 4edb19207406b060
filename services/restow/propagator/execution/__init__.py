"""From a binding's shares to a copy in each member, and a report on it. Start at `dispatcher`."""
