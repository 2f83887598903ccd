"""Records operators in the journal of a replay."""
