package(default_visibility = ["//visibility:public"])

cc_library(
    name = "access",
    srcs = ["access.cc"],
    hdrs = ["access.h"],
    deps = [
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
        "//proto:access",
        "//server/storage:store",
        "@conda//:abseil",
    ],
)
