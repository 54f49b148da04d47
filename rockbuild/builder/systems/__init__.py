"""Build systems, which turn a source into installed files."""
