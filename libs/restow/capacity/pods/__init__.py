"""Turns a pod or a template into the compact forms that the rules read.

A pod that exists becomes a `PodRecord` (`records.py`), and the pod to be estimated a `PodInfo`
(`pod_info.py`). `resources.py` adds up their requests, and `constraints.py` has their selectors.
"""
