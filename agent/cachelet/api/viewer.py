"""How `kubectl cachelet` proves to an agent that its user may see the status and the usage.

The API server's pod proxy drops the caller's credentials, and a node should never see those anyway. So the plugin asks,
under the user's rights, for a short-lived token of one ServiceAccount. That token is valid only for the agents.
"""

ACCOUNT = "cachelet-viewer"  # in the agents' namespace
AUDIENCE = "cachelet.io/agent"
HEADER = "x-cachelet-token"
TOKEN_SECONDS = 600  # The API server issues none for less.

STATUS_PAGE, USAGE_PAGE = "/status", "/usage"
