"""Turns values into the entries of a trace, and writes them through the recorder."""
