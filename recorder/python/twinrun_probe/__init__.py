"""The probe: records a PyTorch training process for twinrun, without changing its bits.

`attach` runs at interpreter start and must stay light. `hooks`, and all that it imports, loads
only once the script imports torch.
"""
