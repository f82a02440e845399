"""What keeps a node from working, and how to mend it. It only reads."""
