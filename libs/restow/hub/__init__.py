"""The bindings, clusters and workloads of a live hub."""
