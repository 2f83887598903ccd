"""Keeps Bazel from downloading Java toolchains, which this project does not use."""

def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass
