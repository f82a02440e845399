"""Simulates resctrl in memory, with the kernel's rules and behind the same interface as the real one."""
