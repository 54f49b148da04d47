"""Running one step: the sandbox, build systems, jobserver and compiler caches."""
