"""CacheReservations: placing them, steering their owners, and keeping their status true."""
