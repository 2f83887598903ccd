"""Applies the deterministic profile and the seeds of a seeds audit, and notes hyperparameters."""
