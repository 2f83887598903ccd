"""Records what a run produces besides its training.

`evaluation` records the model calls that feed no backward pass. The worker reads the run's files
once it is over, and `writes` and `times` leave it notes in `provenance` on where they came from.
"""
