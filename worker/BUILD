package(default_visibility = ["//visibility:public"])

cc_library(
    name = "cpu_load",
    hdrs = ["cpu_load.h"],
)

cc_library(
    name = "execution",
    srcs = ["execution.cc"],
    hdrs = ["execution.h"],
    deps = [
        ":cpu_load",
        ":installation",
        ":job_memory",
        ":launch",
        ":machine",
        ":run_output",
        ":run_secrets",
        ":run_watch",
        ":server_link",
        "//platform:clock",
        "//platform:files",
        "//platform:proto_time",
        "//platform:secrets",
        "//platform:text",
        "//platform:unknown_fields",
        "//platform:version",
        "//proto:worker_service",
        "//recorder/preload:file_log",
        "//worker/probe:probe_notes",
        "//worker/probe:result_reader",
        "//worker/workspace:data_digest",
        "//worker/workspace:file_use",
        "//worker/workspace:left_files",
        "//worker/workspace:metric_file",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "installation",
    srcs = ["installation.cc"],
    hdrs = ["installation.h"],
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
        "//platform:files",
        "//platform:text",
        "//proto:worker_service",
        "//recorder/preload:file_log",
        "//recorder/preload:settings",
        "//worker/workspace",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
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
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        "//platform:files",
        "//worker/supervisor:process_tree",
        "//worker/supervisor:protocol",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_output",
    srcs = ["run_output.cc"],
    hdrs = ["run_output.h"],
    deps = [
        ":hidden_log",
        ":server_link",
        "//platform:files",
        "//platform:limits",
        "//platform:rpc",
        "//platform:text",
        "//proto:worker_service",
        "//recorder:trace_reader",
        "//worker/workspace:metric_file",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_watch",
    srcs = ["run_watch.cc"],
    hdrs = ["run_watch.h"],
    deps = [
        ":process",
        ":run_output",
        "//platform:clock",
        "//platform:proto_time",
        "//platform:text",
        "//proto:run",
        "//proto:spec",
        "//worker/probe:probe_notes",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "server_link",
    srcs = ["server_link.cc"],
    hdrs = ["server_link.h"],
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
    deps = [
        ":execution",
        ":installation",
        ":machine",
        "//platform:address",
        "//platform:clock",
        "//platform:files",
        "//platform:program",
        "//platform:text",
        "//platform:version",
        "//proto:fingerprint",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "hidden_log",
    srcs = ["hidden_log.cc"],
    hdrs = ["hidden_log.h"],
    deps = [
        "//platform:files",
        "//platform:limits",
        "//platform:secrets",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "job_memory",
    srcs = ["job_memory.cc"],
    hdrs = ["job_memory.h"],
    deps = [
        "//platform:files",
        "//worker/workspace:downloads",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_secrets",
    srcs = ["run_secrets.cc"],
    hdrs = ["run_secrets.h"],
    deps = [
        ":process",
        "//platform:kinds_of_file",
        "//platform:secrets",
        "//proto:snapshot",
        "//proto:worker_service",
        "//worker/workspace:run_folder",
        "@conda//:abseil",
    ],
)
