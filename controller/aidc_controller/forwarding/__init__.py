"""What each device should do, in no protocol, and how that is compiled from a plan."""
