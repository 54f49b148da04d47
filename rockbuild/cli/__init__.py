"""The command line: parsing, and choosing what to print."""
