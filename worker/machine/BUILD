load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "machine",
    deps = [
        ":nvml",
        ":visible_gpus",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
        "//proto:fingerprint",
        "//recorder/digest:instruction_set",
        "//worker/process",
    ],
)

cc_module(
    name = "nvml",
    linkopts = ["-ldl"],
    deps = [
        "//platform:text",
        "//proto:fingerprint",
        "@cuda//:headers",
    ],
)

cc_module(
    name = "visible_gpus",
    deps = [
        ":nvml",
        "//worker/process",
    ],
)

cc_module(name = "cpu_load")

cc_module(
    name = "given_gpus",
    deps = [
        "//proto:fingerprint",
        "//worker/process",
    ],
)
