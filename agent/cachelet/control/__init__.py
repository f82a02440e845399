"""The one writer of resctrl, and what tells it that the node has drifted from the plan."""
