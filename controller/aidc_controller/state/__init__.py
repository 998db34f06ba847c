"""What the controller remembers: the stored values, their pages, and backups of them."""
