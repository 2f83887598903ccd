package(default_visibility = ["//visibility:public"])

cc_library(
    name = "access",
    srcs = ["access.cc"],
    hdrs = ["access.h"],
    deps = [
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:random_id",
        "//platform:sha256",
        "//proto:access",
        "//server/storage:store",
        "@conda//:abseil",
    ],
)
