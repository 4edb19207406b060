"""Plan, audit and explain. It writes nothing."""
