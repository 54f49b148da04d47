"""Assembling dist/rocm and proving that it works."""
