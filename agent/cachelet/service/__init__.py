"""What both daemons stand on: the event loop, the work queue, the HTTP server and the log."""
