"""Accounts for waiting pods: pending pods and reserved replicas, which are scheduled first."""
