package(default_visibility = ["//visibility:public"])

cc_library(
    name = "users_file",
    srcs = ["users_file.cc"],
    hdrs = ["users_file.h"],
    deps = [
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "yaml",
    srcs = ["yaml.cc"],
    hdrs = ["yaml.h"],
    deps = [
        "//platform:text",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
        "@conda//:yaml_cpp",
    ],
)

cc_library(
    name = "spec_file",
    srcs = ["spec_file.cc"],
    hdrs = ["spec_file.h"],
    deps = [
        ":spec_values",
        ":users_file",
        ":yaml",
        "//platform:files",
        "//platform:text",
        "//proto:spec",
        "@conda//:abseil",
        "@conda//:yaml_cpp",
    ],
)

cc_library(
    name = "spec_values",
    srcs = ["spec_values.cc"],
    hdrs = ["spec_values.h"],
    deps = [
        "//platform:proto_time",
        "//platform:text",
        "//proto:spec",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "baseline_file",
    srcs = ["baseline_file.cc"],
    hdrs = ["baseline_file.h"],
    deps = [
        ":users_file",
        ":yaml",
        "//audit/kinds/baseline:entries",
        "//platform:files",
        "//platform:text",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)
