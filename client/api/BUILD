package(default_visibility = ["//visibility:public"])

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        "//platform:address",
        "//platform:files",
        "//platform:random_id",
        "//platform:rpc",
        "//platform:text",
        "//proto:admin_service",
        "//proto:evidence_service",
        "//proto:job_service",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)
