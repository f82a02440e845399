"""The planner: Inputs go in, and a Layout comes out. Nothing here reads or writes. Start reading at plan.py."""
