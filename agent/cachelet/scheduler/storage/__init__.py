"""The plugin `storage`: pods go beside their volumes' replicas, or away from those of a shared-service volume."""
