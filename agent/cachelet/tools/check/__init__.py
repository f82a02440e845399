"""The work behind `cachelet check`."""
