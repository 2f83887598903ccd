load("//tools/bazel:layers.bzl", "users")

package(default_visibility = users())

cc_binary(
    name = "twinrun",
    srcs = ["main.cc"],
    deps = [
        "//audit/job:gpus",
        "//client/api:client",
        "//client/cli:arguments",
        "//client/cli:command_line",
        "//client/cli:completions",
        "//client/cli:endpoint",
        "//client/commands:admin",
        "//client/commands:audits",
        "//client/commands:evidence",
        "//client/commands:init",
        "//client/commands:python_script",
        "//client/commands:queries",
        "//client/commands:recheck",
        "//client/commands:send",
        "//client/commands:show",
        "//client/commands:verify",
        "//client/record:follower",
        "//client/record:left_parts",
        "//client/record:recorded_command",
        "//client/terminal",
        "//client/terminal:interrupts",
        "//platform:text",
        "//server",
        "//server/storage:backup",
        "//worker",
        "//worker/probe:installation",
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)

filegroup(
    name = "scripts",
    srcs = glob([
        "demo/*.py",
        "selftest/**/*.py",
        "trackers/*.py",
    ]),
)
