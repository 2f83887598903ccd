"""Lets a replay start near the divergence: a twin keeps snapshots, and the replay skips to one."""
