"""The daemon: its sources, its hooks and its servers, wired together."""
