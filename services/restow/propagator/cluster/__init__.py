"""From a Cluster object to a connection to its member, and back to the Cluster's status."""
