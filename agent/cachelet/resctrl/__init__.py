"""The kernel's resctrl file system: its text formats, the hardware it describes, and the interface to it."""
