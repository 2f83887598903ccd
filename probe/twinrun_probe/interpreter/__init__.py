"""Works on the interpreter itself: wraps functions, watches imports, and reads the stack."""
