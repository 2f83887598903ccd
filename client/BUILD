package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools/bench:__pkg__",
    ],
    deps = [
        "//platform:address",
        "//platform:files",
        "//platform:rpc",
        "//platform:sha256",
        "//platform:text",
        "//proto:admin_service",
        "//proto:job_service",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "command_line",
    srcs = ["command_line.cc"],
    hdrs = ["command_line.h"],
    copts = ["-O0"],
    deps = [
        ":spec_values",
        ":terminal",
        "//platform:address",
        "//platform:limits",
        "//platform:version",
        "@conda//:abseil",
        "@conda//:cli11",
    ],
)

cc_library(
    name = "commands",
    srcs = ["commands.cc"],
    hdrs = ["commands.h"],
    deps = [
        ":baseline_file",
        ":client",
        ":command_line",
        ":follow",
        ":interrupts",
        ":progress",
        ":snapshot",
        ":spec_file",
        ":spec_values",
        ":terminal",
        ":users_file",
        "//audit:baseline/entries",
        "//audit:gpus",
        "//audit:spec",
        "//audit:text_report",
        "//platform:files",
        "//platform:proto_time",
        "//platform:sha256",
        "//platform:text",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "git_commit",
    srcs = ["git_commit.cc"],
    hdrs = ["git_commit.h"],
    deps = [
        "//platform:files",
        "//platform:program",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "ignore_rules",
    srcs = ["ignore_rules.cc"],
    hdrs = ["ignore_rules.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "interrupts",
    srcs = ["interrupts.cc"],
    hdrs = ["interrupts.h"],
)

cc_binary(
    name = "twinrun",
    srcs = ["main.cc"],
    visibility = ["//:__pkg__"],
    deps = [
        ":admin",
        ":client",
        ":command_line",
        ":commands",
        ":endpoint",
        ":interrupts",
        ":python_script",
        ":queries",
        ":send",
        ":terminal",
        "//audit:gpus",
        "//platform:text",
        "//server",
        "//server:backup",
        "//worker",
        "//worker:installation",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "progress",
    srcs = ["progress.cc"],
    hdrs = ["progress.h"],
    deps = [
        ":terminal",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "snapshot",
    srcs = ["snapshot.cc"],
    hdrs = ["snapshot.h"],
    deps = [
        ":client",
        ":git_commit",
        ":ignore_rules",
        "//platform:files",
        "//platform:limits",
        "//platform:rpc",
        "//platform:sha256",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "spec_file",
    srcs = ["spec_file.cc"],
    hdrs = ["spec_file.h"],
    deps = [
        ":spec_values",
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
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
    deps = [
        "//platform:proto_time",
        "//platform:text",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

filegroup(
    name = "scripts",
    srcs = glob([
        "selftest/**/*.py",
        "trackers/*.py",
    ]),
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "baseline_file",
    srcs = ["baseline_file.cc"],
    hdrs = ["baseline_file.h"],
    deps = [
        ":users_file",
        ":yaml",
        "//audit:baseline/entries",
        "//platform:files",
        "//platform:text",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "follow",
    srcs = ["follow.cc"],
    hdrs = ["follow.h"],
    deps = [
        ":client",
        ":command_line",
        ":progress",
        ":terminal",
        ":users_file",
        "//audit:junit_report",
        "//audit:text_report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "python_script",
    srcs = ["python_script.cc"],
    hdrs = ["python_script.h"],
    deps = [
        ":command_line",
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "queries",
    srcs = ["queries.cc"],
    hdrs = ["queries.h"],
    deps = [
        ":client",
        ":command_line",
        ":follow",
        ":terminal",
        "//audit:gpus",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "send",
    srcs = ["send.cc"],
    hdrs = ["send.h"],
    deps = [
        ":client",
        ":command_line",
        ":python_script",
        ":queries",
        ":terminal",
        "//platform:files",
        "@conda//:abseil",
    ],
)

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
        "@conda//:yaml_cpp",
    ],
)

cc_library(
    name = "admin",
    srcs = ["admin.cc"],
    hdrs = ["admin.h"],
    deps = [
        ":client",
        ":command_line",
        ":terminal",
        "//audit:log_chain",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "endpoint",
    srcs = ["endpoint.cc"],
    hdrs = ["endpoint.h"],
    deps = [
        ":command_line",
        "//platform:address",
        "@conda//:abseil",
    ],
)
