package(default_visibility = ["//visibility:public"])

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        "//platform:files",
        "//platform:text",
        "//platform/crypto:random_id",
        "//platform/net:address",
        "//platform/net:rpc",
        "//proto:admin_service",
        "//proto:evidence_service",
        "//proto:job_service",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)
