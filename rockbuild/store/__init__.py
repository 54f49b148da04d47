"""Files and trees by digest, and results by key."""
