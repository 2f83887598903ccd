"""Writes the edits that cure a job's causes. It runs on the worker, in the script's own Python.

It only reads the files. Each edit replaces a few characters, so all else stays as it was typed.
A fix must keep the script's meaning, and where none does, it raises `UnsafeError` with the reason.
"""
