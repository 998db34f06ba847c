"""Steering switches that run their own BGP, by giving them host routes over iBGP."""
