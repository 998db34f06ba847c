"""The text that commands print, where several share it or it is long."""
