"""The work behind `kubectl cachelet`. It talks only to the API server, and imports nothing that only Linux has."""
