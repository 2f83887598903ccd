workspace(name = "twinrun")

load("//tools/bazel:conda.bzl", "conda_repository")

# Stands in for the copy that Bazel would download.
local_repository(
    name = "rules_cc",
    path = "tools/bazel/rules_cc",
)

conda_repository(name = "conda")

register_toolchains("@conda//:toolchain")
