package(default_visibility = ["//visibility:public"])

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = [
        ":nvml",
        ":visible_gpus",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
        "//proto:fingerprint",
        "//recorder/digest:instruction_set",
        "//worker/process",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "nvml",
    srcs = ["nvml.cc"],
    hdrs = ["nvml.h"],
    linkopts = ["-ldl"],
    deps = [
        "//platform:text",
        "//proto:fingerprint",
        "@conda//:abseil",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "visible_gpus",
    srcs = ["visible_gpus.cc"],
    hdrs = ["visible_gpus.h"],
    deps = [
        ":nvml",
        "//worker/process",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "cpu_load",
    hdrs = ["cpu_load.h"],
)
