"""The life of a job: the commands that change it, its lease, and the feed that watchers read."""
