"""The OpenFlow 1.3 backend and its devices. No other package knows OpenFlow."""
