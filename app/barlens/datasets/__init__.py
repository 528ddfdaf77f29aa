"""Named tables, kept as immutable chunks."""
