"""What knows nothing of builds: errors, digests, units, timers and child processes."""
