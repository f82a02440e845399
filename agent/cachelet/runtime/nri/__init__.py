"""The NRI plugin: two layers of framing without I/O, the calls that they carry, and the link."""
