"""The plan as configuration, for switches that do not speak OpenFlow."""
