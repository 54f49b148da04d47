"""Work folders, and when one may be used again."""
