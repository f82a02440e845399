"""Keeps Kubernetes pods from trampling each other's last-level cache and memory bandwidth."""
