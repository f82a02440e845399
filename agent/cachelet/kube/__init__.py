"""Kubernetes: a client and a watch over raw JSON, and what the agent reads and writes with them."""
