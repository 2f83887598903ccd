load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "process",
    deps = [
        "//platform:files",
        "//worker/supervisor:process_tree",
        "//worker/supervisor:protocol",
    ],
)
