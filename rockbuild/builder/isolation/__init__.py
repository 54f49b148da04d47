"""Where commands run: in the sandbox, or on the host."""
