"""Made from proto/ by hack/generate-proto."""
