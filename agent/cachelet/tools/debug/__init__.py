"""Playing the container runtime against a daemon, with real processes and without root."""
