package(default_visibility = ["//visibility:public"])

cc_library(
    name = "execution",
    srcs = ["execution.cc"],
    hdrs = ["execution.h"],
    deps = [
        ":job_memory",
        ":run_watch",
        "//platform:clock",
        "//platform:files",
        "//platform:proto_time",
        "//platform:secrets",
        "//platform:text",
        "//platform:unknown_fields",
        "//platform:version",
        "//proto:worker_service",
        "//recorder/preload:file_log",
        "//worker/machine",
        "//worker/machine:cpu_load",
        "//worker/output:run_output",
        "//worker/output:run_secrets",
        "//worker/output:server_link",
        "//worker/probe:installation",
        "//worker/probe:launch",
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
    name = "run_watch",
    srcs = ["run_watch.cc"],
    hdrs = ["run_watch.h"],
    deps = [
        "//platform:clock",
        "//platform:proto_time",
        "//platform:text",
        "//proto:run",
        "//proto:spec",
        "//worker/output:run_output",
        "//worker/probe:probe_notes",
        "//worker/process",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "worker",
    srcs = ["worker.cc"],
    hdrs = ["worker.h"],
    deps = [
        ":execution",
        "//platform:clock",
        "//platform:files",
        "//platform:program",
        "//platform:text",
        "//platform:version",
        "//platform/net:address",
        "//proto:fingerprint",
        "//worker/machine",
        "//worker/probe:installation",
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
