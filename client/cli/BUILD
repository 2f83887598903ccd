load("//tools/bazel:embed.bzl", "embedded_text")
load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "command_line",
    deps = [
        "//platform:limits",
        "//platform/net:address",
    ],
)

cc_module(
    name = "command_tree",
    copts = ["-O0"],
    more_srcs = ["command_builder.h"],
    deps = [
        ":command_line",
        ":spec_flags",
        "//client/spec:spec_values",
        "//platform:version",
        "@conda//:cli11",
    ],
)

cc_module(
    name = "arguments",
    copts = ["-O0"],
    deps = [
        ":command_line",
        ":command_tree",
        "//client/spec:spec_values",
        "//client/terminal",
    ],
)

cc_module(name = "spec_flags")

cc_module(
    name = "completions",
    deps = [
        ":twinrun_bash",
        ":twinrun_fish",
        ":twinrun_zsh",
    ],
)

cc_module(
    name = "endpoint",
    deps = [
        ":command_line",
        "//client/spec:users_file",
        "//platform/net:address",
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
