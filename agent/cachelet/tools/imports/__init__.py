"""Configs made from the settings of other tools, which keep each tool's own rounding."""
