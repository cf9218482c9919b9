"""Checkpoints, backups and migrations."""
