"""Turns a pod into a `PodRecord`, and a template into a `PodInfo`: the forms that rules read."""
