load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(
    name = "admin_service",
    deps = [
        ":handlers",
        "//proto:admin_service",
        "//server/core",
        "@conda//:abseil",
    ],
)

cc_module(
    name = "evidence_service",
    deps = [
        ":handlers",
        "//proto:evidence_service",
        "//server/core",
        "//server/reports:notary",
        "@conda//:abseil",
    ],
)

cc_module(
    name = "grpc_server",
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

cc_module(
    name = "handlers",
    deps = [
        "//platform/net:rpc",
        "//server/core",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_module(
    name = "job_service",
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

cc_module(
    name = "worker_service",
    deps = [
        ":handlers",
        "//platform/net:rpc",
        "//proto:worker_service",
        "//server/core",
        "@conda//:abseil",
    ],
)
