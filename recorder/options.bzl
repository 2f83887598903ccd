"""The compiler's options for code that runs at every step of someone's training."""

FAST = ["-O2", "-fvisibility=hidden"]
