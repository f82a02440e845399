"""The config file as a source: it is read again when it changes, and the last good one stays in force."""
