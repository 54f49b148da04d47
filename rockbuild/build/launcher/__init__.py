"""The compiler launcher for HIP: one piece per GPU target and one for the host, each cached by content.

This package is copied into each build and run by the build root's Python, so it uses only the standard library and
relative imports. docs/performance.md explains why its results can be trusted.
"""
