"""Follows the process: its imports, its variables, its trackers, its failures and its end."""
