"""The one status of the node: how the hooks build it, and where every view reads it."""
