"""Times the package beside its baselines: `python -m monai_superunet.benchmark CHASE_DB1`."""
