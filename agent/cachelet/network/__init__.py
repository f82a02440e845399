"""Limits a pod's network bandwidth, with qdiscs on the host's end of its veth."""
