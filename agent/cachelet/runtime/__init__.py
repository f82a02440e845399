"""The adapters between container runtimes and `RuntimeEvents`. Frames and sandbox ids end here."""
