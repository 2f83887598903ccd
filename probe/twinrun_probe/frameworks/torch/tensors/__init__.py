"""Reads the data of tensors, on the host and on GPUs."""
