"""Compares networks on the same folds, with statistics and a report."""

from monai_superunet.study.runner import run_study

__all__ = ["run_study"]
