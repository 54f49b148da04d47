"""Turning pins into trees: archives, git, Debian packages, local folders and patches."""
