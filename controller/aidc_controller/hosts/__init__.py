"""The daemons on the servers: the paths that each is given, and what each reports."""
