"""Watching switches by gNMI. Nothing here can write to a switch: the Set call is not defined."""
