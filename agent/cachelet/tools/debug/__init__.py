"""The work behind `cachelet debug`, which acts as a container runtime, with real processes and without root."""
