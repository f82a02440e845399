"""What manifests would get on a machine, before anything is deployed. It only reads."""
