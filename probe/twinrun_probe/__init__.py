"""The probe: records a training process for twinrun, without changing its bits.

`attach` runs as Python starts. It makes the process's `Session`, which holds all state and is
passed to every part. A folder of `frameworks` loads only once the script imports that framework.
Every Python process of a run pays for `attach`, so slow modules are imported where they are used.
docs/architecture.md follows one step through the parts.
"""
