"""Typed views of Kubernetes and Karmada objects: JSON goes in, frozen records come out. No I/O."""
