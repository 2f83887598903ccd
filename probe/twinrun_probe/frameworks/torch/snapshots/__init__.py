"""Lets a run start near a step: an earlier run keeps snapshots, and it skips to one."""
