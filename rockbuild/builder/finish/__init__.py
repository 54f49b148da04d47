"""Finishing an install: relocation, system libraries, and what its recipe declares."""
