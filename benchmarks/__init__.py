"""Times the package beside its baselines: `python -m benchmarks CHASE_DB1`."""
