"""Keeps Bazel from looking for a local JDK."""

def local_java_repository(**_kwargs):
    pass
