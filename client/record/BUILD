load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "in_place",
    deps = [
        "//client/terminal",
        "//platform:clock",
        "//platform:files",
    ],
)

cc_module(
    name = "part_sender",
    deps = [
        "//client/api:client",
        "//client/snapshot",
        "//platform:clock",
        "//worker/output:run_output",
        "//worker/record:spool",
    ],
)

cc_module(
    name = "left_parts",
    deps = [
        ":part_sender",
        "//client/api:client",
        "//platform:files",
        "//worker/record:part_watch",
    ],
)

cc_module(
    name = "follower",
    deps = [
        ":in_place",
        ":left_parts",
        ":part_sender",
        "//audit/job:secrets",
        "//audit/verdict:observations",
        "//client/api:client",
        "//client/snapshot",
        "//platform:clock",
        "//platform:files",
        "//platform:text",
        "//worker/probe:installation",
        "//worker/record:part_watch",
    ],
)

cc_module(
    name = "recorded_command",
    deps = [
        ":follower",
        ":in_place",
        "//client/terminal",
        "//client/terminal:interrupts",
        "//platform:proto_time",
        "//platform:text",
        "//worker/machine",
        "//worker/machine:given_gpus",
        "//worker/nodes:rendezvous",
        "//worker/probe:installation",
        "//worker/probe:launch",
    ],
)
