"""Bundles: writing them from specs, finding them, and running their workflows."""
