"""Finds and names the modules and optimizers of a process, and reads their state."""
