"""The compiler launcher, which cuts a compile into sub-compiles, for the host and each GPU target, and caches each.

This package is copied into each build and run by the build root's Python, so it uses only the standard library and
relative imports. It starts anew for every compile, so a module that a cache hit does not need is imported late.
docs/resources.md explains why its results can be trusted.
"""
