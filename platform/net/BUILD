package(default_visibility = ["//visibility:public"])

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = [
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "rpc",
    srcs = ["rpc.cc"],
    hdrs = ["rpc.h"],
    deps = [
        ":address",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)
