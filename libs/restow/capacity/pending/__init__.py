"""Accounts for waiting pods: pending pods and reserved replicas, which are scheduled first.

`groups.py` finds the waiting pods that compete with a template, and `loss.py` turns them into the
most replicas that the template can lose.
"""
