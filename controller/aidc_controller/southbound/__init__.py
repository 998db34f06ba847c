"""Everything that faces the switches: backends, devices, observers and the one reconciler."""
