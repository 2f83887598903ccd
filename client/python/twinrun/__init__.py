"""twinrun: reproducibility audits for PyTorch training."""

__version__ = "0.1.0"
