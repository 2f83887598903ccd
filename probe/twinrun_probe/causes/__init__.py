"""The calls that can make runs differ: how each is noticed, and how it is pinned."""
