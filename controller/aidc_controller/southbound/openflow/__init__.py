"""OpenFlow 1.3: its messages, one session with a switch, and the driver over it."""
