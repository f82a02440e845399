"""What pods and operators ask for, and what that comes to on a given machine. Pure, but for reading files."""
