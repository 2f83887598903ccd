"""What the runs of a diff do: each value is computed in float64 too, and is measured."""
