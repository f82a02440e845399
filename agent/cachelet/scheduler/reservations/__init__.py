"""CacheReservations: placing them, sending their owners to their nodes, and updating their status."""
