"""Overlays and HTML pages, for every command."""
