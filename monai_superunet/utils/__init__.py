"""The terminal, safe writing, tables, weights and processes."""
