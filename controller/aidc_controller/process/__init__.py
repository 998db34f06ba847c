"""The controller as a process: its listening sockets, its logs and its notices to systemd."""
