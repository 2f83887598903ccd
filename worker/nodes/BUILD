load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "rendezvous",
    deps = [
        "//platform:files",
        "//proto:spec",
        "//recorder/session:contract",
        "//worker/process",
    ],
)

cc_module(
    name = "other_nodes",
    deps = [
        ":rendezvous",
        "//platform:clock",
        "//proto:worker_service",
    ],
)

cc_module(
    name = "changed_files",
    deps = [
        "//platform:files",
        "//platform:limits",
        "//proto:worker_service",
        "//worker/workspace:run_folder",
    ],
)

cc_module(
    name = "file_exchange",
    deps = [
        ":changed_files",
        "//platform:limits",
        "//platform:node_files",
        "//worker/output:server_link",
    ],
)
