load("//recorder:options.bzl", "FAST")
load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(
    name = "reading",
    copts = FAST,
    deps = [
        "//recorder:c_types",
        "//recorder/cuda:device",
        "//recorder/cuda:proven_devices",
        "//recorder/digest",
        "//recorder/digest:instruction_set",
        "//recorder/digest:strided",
    ],
)

cc_module(
    name = "record_queue",
    copts = FAST,
    deps = [
        ":reading",
        "//recorder/trace:trace_writer",
    ],
)

cc_library(
    name = "c_abi",
    srcs = [
        "session_functions.cc",
        "twinrun_recorder.cc",
    ],
    copts = FAST,
    deps = [
        ":errors",
        ":reading",
        ":record_queue",
        "//recorder:c_types",
        "//recorder/cuda:proven_devices",
        "//recorder/digest",
        "//recorder/digest:instruction_set",
        "//recorder/digest:parallel",
        "//recorder/digest:sketch",
        "//recorder/digest:strided",
        "//recorder/session",
        "//recorder/session:libraries",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libtwinrun_recorder.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-static-libstdc++",
        "-static-libgcc",
        "-Wl,--version-script=$(location exports.lds),--no-undefined",
    ],
    linkshared = True,
    deps = [":c_abi"],
)

cc_module(
    name = "errors",
    deps = ["//recorder/cuda:driver"],
)
