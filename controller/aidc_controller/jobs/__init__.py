"""The life of each job between edits: its lease, and the feed that watchers read."""
