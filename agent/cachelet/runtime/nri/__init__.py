"""The NRI plugin. `plugin` keeps the connection, `session` answers the calls, and `mux` and `ttrpc` frame them."""
