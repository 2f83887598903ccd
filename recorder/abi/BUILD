load("//recorder:options.bzl", "FAST")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "reading",
    srcs = ["reading.cc"],
    hdrs = ["reading.h"],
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

cc_library(
    name = "record_queue",
    srcs = ["record_queue.cc"],
    hdrs = ["record_queue.h"],
    copts = FAST,
    deps = [
        ":reading",
        "//recorder/trace:trace_writer",
    ],
)

cc_library(
    name = "c_abi",
    srcs = ["twinrun_recorder.cc"],
    copts = FAST,
    deps = [
        ":reading",
        ":record_queue",
        "//recorder:c_types",
        "//recorder/cuda:proven_devices",
        "//recorder/digest",
        "//recorder/digest:instruction_set",
        "//recorder/digest:parallel",
        "//recorder/digest:strided",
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
