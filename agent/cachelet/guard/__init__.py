"""The guard, which throttles the listed classes only while the memory of a socket is contended."""
