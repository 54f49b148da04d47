"""What operations share: a session, the status of the cache, the scheduler and its executors, and the no-op stamp."""
