load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "probe_notes",
    deps = [
        ":host_logs",
        "//platform:files",
        "//platform:text",
        "//proto:probe",
        "//proto:run",
        "//recorder/session:contract",
        "//worker/supervisor:process_tree",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "result_reader",
    deps = [
        ":installation",
        ":launch",
        "//platform:files",
        "//platform:json",
        "//platform:secrets",
        "//proto:results",
        "//recorder/session:contract",
        "//recorder/trace:trace_format",
        "//worker/process",
        "//worker/workspace",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "installation",
    deps = ["//platform:files"],
)

cc_module(
    name = "launch",
    deps = [
        ":attachment",
        ":installation",
        ":probe_notes",
        "//platform:files",
        "//platform:text",
        "//proto:probe",
        "//proto:worker_service",
        "//worker/process",
        "//worker/workspace",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_module(
    name = "attachment",
    deps = [
        ":installation",
        "//platform:files",
        "//platform:text",
        "//proto:probe",
        "//recorder/preload:file_log",
        "//recorder/preload:settings",
        "//recorder/session:contract",
        "//worker/process",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "host_logs",
    deps = [
        "//platform:files",
    ],
)
