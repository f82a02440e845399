"""Every document that leaves the process, as a typed struct. Their keys are public."""
