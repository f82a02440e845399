"""Limits on a pod's network bandwidth, kept on the host's end of its veth."""
