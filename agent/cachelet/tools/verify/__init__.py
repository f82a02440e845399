"""`cachelet verify`: measuring whether this node obeys its limits."""
