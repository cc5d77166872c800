"""Findings from a mask: its measurements, and whether it needs review."""
