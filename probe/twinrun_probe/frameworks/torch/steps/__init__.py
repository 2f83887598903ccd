"""Follows training loops. Each kind of step is one `StepKind`."""
