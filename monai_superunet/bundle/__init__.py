"""A bundle's files, the entry points that its configs name, and older formats."""
