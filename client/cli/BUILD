load("//tools/bazel:embed.bzl", "embedded_text")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "command_line",
    hdrs = ["command_line.h"],
    deps = [
        "//platform:limits",
        "//platform/net:address",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "command_tree",
    srcs = ["command_tree.cc"],
    hdrs = ["command_tree.h"],
    copts = ["-O0"],
    deps = [
        ":command_line",
        ":spec_flags",
        "//client/spec:spec_values",
        "//platform:version",
        "@conda//:abseil",
        "@conda//:cli11",
    ],
)

cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    copts = ["-O0"],
    deps = [
        ":command_line",
        ":command_tree",
        "//client/spec:spec_values",
        "//client/terminal",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "spec_flags",
    hdrs = ["spec_flags.h"],
)

cc_library(
    name = "completions",
    srcs = ["completions.cc"],
    hdrs = ["completions.h"],
    deps = [
        ":twinrun_bash",
        ":twinrun_fish",
        ":twinrun_zsh",
    ],
)

cc_library(
    name = "endpoint",
    srcs = ["endpoint.cc"],
    hdrs = ["endpoint.h"],
    deps = [
        ":command_line",
        "//client/spec:users_file",
        "//platform/net:address",
        "@conda//:abseil",
    ],
)

embedded_text(
    name = "twinrun_bash",
    src = "completions/twinrun.bash",
)

embedded_text(
    name = "twinrun_fish",
    src = "completions/twinrun.fish",
)

embedded_text(
    name = "twinrun_zsh",
    src = "completions/twinrun.zsh",
)
