"""The pure planner: pods, policy and what exists go in, a Layout comes out. Nothing here reads or writes."""
