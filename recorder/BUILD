package(default_visibility = ["//visibility:public"])

# This code runs at every step of someone's training.
FAST = [
    "-O2",
    "-fvisibility=hidden",
]

cc_library(
    name = "c_types",
    hdrs = ["twinrun_recorder.h"],
)

[
    cc_library(
        name = "xxh3_" + name.lower(),
        srcs = ["xxh3.cc"],
        hdrs = ["xxh3.h"],
        copts = FAST + flags,
        local_defines = ["TWINRUN_XXH3=Xxh3" + name],
        deps = ["@conda//:xxhash_header"],
    )
    for name, flags in {
        "Avx2": ["-mavx2"],
        "Avx512": ["-mavx512f"],
        "Baseline": [],
    }.items()
]

cc_library(
    name = "instruction_set",
    srcs = ["instruction_set.cc"],
    hdrs = ["instruction_set.h"],
    copts = FAST,
    deps = [
        ":xxh3_avx2",
        ":xxh3_avx512",
        ":xxh3_baseline",
    ],
)

cc_library(
    name = "parallel",
    srcs = ["parallel.cc"],
    hdrs = ["parallel.h"],
    copts = FAST,
    linkopts = ["-ldl"],
)

cc_library(
    name = "strided",
    srcs = ["strided.cc"],
    hdrs = ["strided.h"],
    copts = FAST,
    deps = [":c_types"],
)

cc_library(
    name = "digest",
    srcs = ["digest.cc"],
    hdrs = ["digest.h"],
    copts = FAST,
    deps = [
        ":c_types",
        ":instruction_set",
        ":parallel",
        ":strided",
    ],
)

cc_library(
    name = "trace_format",
    hdrs = ["trace_format.h"],
    deps = [":instruction_set"],
)

cc_library(
    name = "trace_writer",
    srcs = ["trace_writer.cc"],
    hdrs = ["trace_writer.h"],
    copts = FAST,
    deps = [
        ":instruction_set",
        ":trace_format",
    ],
)

cc_library(
    name = "trace_reader",
    srcs = ["trace_reader.cc"],
    hdrs = ["trace_reader.h"],
    copts = ["-O2"],
    deps = [
        ":instruction_set",
        ":trace_format",
    ],
)

cc_library(
    name = "libraries",
    srcs = ["libraries.cc"],
    hdrs = ["libraries.h"],
    copts = FAST,
    linkopts = ["-ldl"],
)

cc_library(
    name = "reading",
    srcs = ["reading.cc"],
    hdrs = ["reading.h"],
    copts = FAST,
    deps = [
        ":c_types",
        ":digest",
        ":instruction_set",
        ":strided",
        "//recorder/cuda:device",
        "//recorder/cuda:proven_devices",
    ],
)

cc_library(
    name = "record_queue",
    srcs = ["record_queue.cc"],
    hdrs = ["record_queue.h"],
    copts = FAST,
    deps = [
        ":reading",
        ":trace_writer",
    ],
)

cc_library(
    name = "c_abi",
    srcs = ["twinrun_recorder.cc"],
    copts = FAST,
    deps = [
        ":c_types",
        ":digest",
        ":instruction_set",
        ":libraries",
        ":parallel",
        ":reading",
        ":record_queue",
        ":strided",
        "//recorder/cuda:proven_devices",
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

filegroup(
    name = "python",
    srcs = glob(["python/**/*.py"]),
)

# What the LibTorch API's sources include.
filegroup(
    name = "shipped_headers",
    srcs = [
        "trace_format.h",
        "twinrun_recorder.h",
        "xxh3.h",
    ],
)
