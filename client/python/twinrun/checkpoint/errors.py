"""The errors of checkpoints."""


class CheckpointError(Exception):
    """A checkpoint cannot be saved or restored. The message says what to do."""


class DamagedError(CheckpointError):
    """The file is cut short, or its bytes have changed."""
