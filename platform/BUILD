package(default_visibility = ["//visibility:public"])

cc_library(
    name = "clock",
    srcs = ["clock.cc"],
    hdrs = ["clock.h"],
    deps = [
        ":files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "enum_word",
    hdrs = ["enum_word.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "kinds_of_file",
    srcs = ["kinds_of_file.cc"],
    hdrs = ["kinds_of_file.h"],
    deps = [
        ":files",
        "@conda//:re2",
    ],
)

cc_library(
    name = "limits",
    hdrs = ["limits.h"],
)

cc_library(
    name = "program",
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    deps = [
        ":files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "proto_time",
    hdrs = ["proto_time.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "secrets",
    srcs = ["secrets.cc"],
    hdrs = ["secrets.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "unknown_fields",
    hdrs = ["unknown_fields.h"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)
