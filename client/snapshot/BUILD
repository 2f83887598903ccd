load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "snapshot",
    deps = [
        ":git",
        ":listing",
        "//client/api:client",
        "//platform:files",
        "//platform:limits",
        "//platform:text",
        "//platform/crypto:sha256",
        "//platform/net:rpc",
    ],
)

cc_module(
    name = "listing",
    deps = [
        ":git",
        ":ignore_rules",
        "//client/terminal",
        "//platform:files",
        "//platform:kinds_of_file",
        "//platform:limits",
        "//platform:text",
        "//proto:snapshot",
    ],
)

cc_module(
    name = "git",
    deps = [
        "//platform:files",
        "//platform:program",
    ],
)

cc_module(name = "ignore_rules")

cc_module(
    name = "revision",
    deps = [
        ":listing",
        ":snapshot",
        "//platform:program",
    ],
)
