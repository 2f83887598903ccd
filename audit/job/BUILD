package(default_visibility = ["//visibility:public"])

cc_library(
    name = "gpus",
    srcs = ["gpus.cc"],
    hdrs = ["gpus.h"],
    deps = [
        "//platform:text",
        "//proto:fingerprint",
        "//proto:spec",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "secrets",
    srcs = ["secrets.cc"],
    hdrs = ["secrets.h"],
    deps = [
        "//platform:secrets",
        "//proto:job",
        "//proto:spec",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_library(
    name = "spec_rules",
    hdrs = ["spec_rules.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "message_fields",
    srcs = ["message_fields.cc"],
    hdrs = ["message_fields.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)
