package(default_visibility = ["//visibility:public"])

cc_library(
    name = "admin_service",
    srcs = ["admin_service.cc"],
    hdrs = ["admin_service.h"],
    deps = [
        ":handlers",
        "//proto:admin_service",
        "//server/core",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "evidence_service",
    srcs = ["evidence_service.cc"],
    hdrs = ["evidence_service.h"],
    deps = [
        ":handlers",
        "//proto:evidence_service",
        "//server/core",
        "//server/reports:notary",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "grpc_server",
    srcs = ["grpc_server.cc"],
    hdrs = ["grpc_server.h"],
    deps = [
        ":admin_service",
        ":evidence_service",
        ":job_service",
        ":worker_service",
        "//platform:text",
        "//platform/net:address",
        "//platform/net:rpc",
        "//server/core",
        "@conda//:abseil",
        "@conda//:grpc",
        "@conda//:grpc_reflection",
    ],
)

cc_library(
    name = "handlers",
    hdrs = ["handlers.h"],
    deps = [
        "//platform/net:rpc",
        "//server/core",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "job_service",
    srcs = ["job_service.cc"],
    hdrs = ["job_service.h"],
    deps = [
        ":handlers",
        "//audit/kinds:spec",
        "//platform:limits",
        "//platform/crypto:sha256",
        "//platform/net:rpc",
        "//proto:job_service",
        "//server/core",
        "//server/reports:job_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "worker_service",
    srcs = ["worker_service.cc"],
    hdrs = ["worker_service.h"],
    deps = [
        ":handlers",
        "//platform/net:rpc",
        "//proto:worker_service",
        "//server/core",
        "@conda//:abseil",
    ],
)
