"""The work behind `cachelet import`, which turns another tool's settings into a config with the same schemata."""
