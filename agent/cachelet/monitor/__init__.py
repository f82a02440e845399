"""What pods use, beside what they were granted. Nothing in here writes to resctrl or runs on a hook's thread."""
