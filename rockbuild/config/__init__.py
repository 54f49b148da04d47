"""Where settings come from: flags, variables, files, locks, and what a build folder remembers."""
