"""Turns the calls of container runtimes into `RuntimeEvents`. No other package sees a frame or a sandbox's id."""
