"""The component graph, resolved into frozen steps, and the keys of those steps."""
