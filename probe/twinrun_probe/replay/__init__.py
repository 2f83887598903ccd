"""Writes the journal of a replay: what each thread did, with digests of the values."""
