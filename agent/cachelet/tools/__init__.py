"""The work behind the commands that are not daemons. The daemons import none of it."""
