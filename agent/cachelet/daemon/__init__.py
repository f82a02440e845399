"""The agent: its sources, its hooks and its servers, wired together."""
