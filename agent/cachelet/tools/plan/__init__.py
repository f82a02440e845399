"""The work behind `cachelet plan`, which shows what manifests would get on a machine. It only reads."""
