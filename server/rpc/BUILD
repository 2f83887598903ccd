load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "grpc_server",
    deps = [
        ":services",
        "//platform:text",
        "//platform/net:address",
        "//platform/net:rpc",
        "//server/core",
        "@conda//:grpc",
        "@conda//:grpc_reflection",
    ],
)

cc_module(
    name = "handlers",
    deps = [
        "//platform/net:rpc",
        "//server/core",
        "@conda//:grpc",
    ],
)

cc_module(
    name = "services",
    more_srcs = [
        "admin_service.cc",
        "evidence_service.cc",
        "job_service.cc",
        "worker_service.cc",
    ],
    deps = [
        ":handlers",
        "//audit/kinds:spec",
        "//platform:limits",
        "//platform:node_files",
        "//platform/crypto:sha256",
        "//platform/net:rpc",
        "//proto:admin_service",
        "//proto:evidence_service",
        "//proto:job_service",
        "//proto:worker_service",
        "//recorder/trace:trace_format",
        "//server/core",
        "//server/core:worker_list",
        "//server/reports:job_reader",
        "//server/reports:notary",
        "@conda//:grpc",
    ],
)
