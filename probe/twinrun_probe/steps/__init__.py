"""Writes the streams of a process: its steps, its saves and its evaluation."""
