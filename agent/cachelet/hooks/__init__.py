"""The hook interface, what feeds it, and the hooks that ship with cachelet."""
