"""The compiler cache."""
