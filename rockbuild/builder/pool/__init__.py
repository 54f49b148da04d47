"""The job pool: slots, memory, and what earlier builds took."""
