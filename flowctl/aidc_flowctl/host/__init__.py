"""The daemon on each server: it reports connections, and steers them by source port."""
