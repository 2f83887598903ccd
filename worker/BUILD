package(default_visibility = [
    "//tests:__subpackages__",
    "//worker:__subpackages__",
])

cc_library(
    name = "cpu_load",
    hdrs = ["cpu_load.h"],
)

cc_library(
    name = "data_digest",
    srcs = ["data_digest.cc"],
    hdrs = ["data_digest.h"],
    deps = [
        "//platform:files",
        "//platform:sha256",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "execution",
    srcs = ["execution.cc"],
    hdrs = ["execution.h"],
    deps = [
        ":cpu_load",
        ":data_digest",
        ":installation",
        ":launch",
        ":left_files",
        ":machine",
        ":metric_file",
        ":probe_notes",
        ":run_output",
        ":run_watch",
        ":server_link",
        "//platform:clock",
        "//platform:files",
        "//platform:proto_time",
        "//platform:text",
        "//platform:unknown_fields",
        "//platform:version",
        "//proto:worker_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "installation",
    srcs = ["installation.cc"],
    hdrs = ["installation.h"],
    visibility = [
        "//client:__pkg__",
        "//tests:__subpackages__",
        "//worker:__subpackages__",
    ],
    deps = [
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "launch",
    srcs = ["launch.cc"],
    hdrs = ["launch.h"],
    deps = [
        ":installation",
        ":process",
        ":run_folder",
        "//platform:files",
        "//platform:proto_time",
        "//proto:worker_service",
        "//recorder/preload:settings",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "left_files",
    srcs = ["left_files.cc"],
    hdrs = ["left_files.h"],
    deps = [
        "//platform:files",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = [
        ":nvml",
        ":process",
        ":visible_gpus",
        "//platform:files",
        "//platform:sha256",
        "//platform:text",
        "//proto:fingerprint",
        "//recorder:instruction_set",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "metric_file",
    srcs = ["metric_file.cc"],
    hdrs = ["metric_file.h"],
    deps = [
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "nvml",
    srcs = ["nvml.cc"],
    hdrs = ["nvml.h"],
    linkopts = ["-ldl"],
    deps = [
        "//platform:text",
        "//proto:fingerprint",
        "@conda//:abseil",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "probe_notes",
    srcs = ["probe_notes.cc"],
    hdrs = ["probe_notes.h"],
    deps = [
        ":process_tree",
        "//platform:files",
        "//platform:text",
        "//proto:run",
        "//recorder/preload:settings",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        ":process_tree",
        ":supervisor_protocol",
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "process_tree",
    srcs = ["process_tree.cc"],
    hdrs = ["process_tree.h"],
)

cc_library(
    name = "run_folder",
    srcs = ["run_folder.cc"],
    hdrs = ["run_folder.h"],
    deps = [
        "//platform:files",
        "//platform:sha256",
        "//proto:job",
        "//proto:snapshot",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_output",
    srcs = ["run_output.cc"],
    hdrs = ["run_output.h"],
    deps = [
        ":metric_file",
        ":server_link",
        "//platform:files",
        "//platform:limits",
        "//platform:rpc",
        "//platform:text",
        "//proto:worker_service",
        "//recorder:trace_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_watch",
    srcs = ["run_watch.cc"],
    hdrs = ["run_watch.h"],
    deps = [
        ":probe_notes",
        ":process",
        ":run_output",
        "//platform:clock",
        "//platform:proto_time",
        "//platform:text",
        "//proto:run",
        "//proto:spec",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "server_link",
    srcs = ["server_link.cc"],
    hdrs = ["server_link.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools/bench:__pkg__",
        "//worker:__subpackages__",
    ],
    deps = [
        "//platform:address",
        "//platform:random_id",
        "//platform:rpc",
        "//proto:worker_service",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "supervisor_protocol",
    hdrs = ["supervisor_protocol.h"],
)

cc_library(
    name = "visible_gpus",
    srcs = ["visible_gpus.cc"],
    hdrs = ["visible_gpus.h"],
    deps = [
        ":nvml",
        ":process",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "worker",
    srcs = ["worker.cc"],
    hdrs = ["worker.h"],
    visibility = [
        "//client:__pkg__",
        "//tests:__subpackages__",
        "//worker:__subpackages__",
    ],
    deps = [
        ":execution",
        ":installation",
        ":machine",
        "//platform:address",
        "//platform:clock",
        "//platform:files",
        "//platform:text",
        "//platform:version",
        "//proto:fingerprint",
        "@conda//:abseil",
    ],
)

cc_binary(
    name = "twinrun-supervisor",
    srcs = ["supervisor.cc"],
    linkopts = [
        "-static-libstdc++",
        "-static-libgcc",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":process_tree",
        ":supervisor_protocol",
    ],
)
