"""From reports of stuck replicas to the patch that takes them out. No I/O."""
