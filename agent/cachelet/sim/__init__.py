"""resctrl without the hardware: the kernel's rules in memory, behind the same port as the real one."""
