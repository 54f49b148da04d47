"""The compiler launcher: it cuts a compile into pieces, one for each GPU target and one for the host, and caches each.

This package is copied into each build and run by the build root's Python, so it uses only the standard library and
relative imports. docs/performance.md explains why its results can be trusted.
"""
