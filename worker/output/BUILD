package(default_visibility = ["//visibility:public"])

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
    name = "run_output",
    srcs = ["run_output.cc"],
    hdrs = ["run_output.h"],
    deps = [
        ":hidden_log",
        ":server_link",
        "//platform:files",
        "//platform:limits",
        "//platform:text",
        "//platform/net:rpc",
        "//proto:worker_service",
        "//recorder/trace:trace_reader",
        "//worker/workspace:metric_file",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "server_link",
    srcs = ["server_link.cc"],
    hdrs = ["server_link.h"],
    deps = [
        "//platform/crypto:random_id",
        "//platform/net:address",
        "//platform/net:rpc",
        "//proto:worker_service",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "run_secrets",
    srcs = ["run_secrets.cc"],
    hdrs = ["run_secrets.h"],
    deps = [
        "//platform:kinds_of_file",
        "//platform:secrets",
        "//proto:snapshot",
        "//proto:worker_service",
        "//worker/process",
        "//worker/workspace:run_folder",
        "@conda//:abseil",
    ],
)
