load("@conda//:prefix.bzl", "HAS_CUDA_LIBTORCH")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "public_header",
    hdrs = ["include/twinrun/audit.h"],
    strip_include_prefix = "include",
)

cc_library(
    name = "run",
    srcs = ["run.cc"],
    hdrs = ["run.h"],
)

cc_library(
    name = "recorder",
    srcs = ["recorder.cc"],
    hdrs = ["recorder.h"],
    linkopts = ["-ldl"],
    deps = [
        ":run",
        "//recorder:c_types",
    ],
)

cc_library(
    name = "journal",
    srcs = ["journal.cc"],
    hdrs = ["journal.h"],
    deps = [":run"],
)

cc_library(
    name = "gpus_none",
    srcs = ["gpus_none.cc"],
    hdrs = ["gpus.h"],
)

# It compiles against a CPU build's headers too, so that it is checked everywhere.
cc_library(
    name = "gpus_cuda",
    srcs = ["gpus_cuda.cc"],
    hdrs = ["gpus.h"],
    local_defines = [] if HAS_CUDA_LIBTORCH else ["C10_CUDA_NO_CMAKE_CONFIGURE_FILE"],
    deps = [
        ":run",
        "@conda//:libtorch",
        "@cuda//:headers",
    ],
)

alias(
    name = "gpus",
    actual = ":gpus_cuda" if HAS_CUDA_LIBTORCH else ":gpus_none",
)

cc_library(
    name = "entries",
    srcs = ["entries.cc"],
    hdrs = ["entries.h"],
    deps = [
        ":gpus",
        ":recorder",
        ":run",
        "//recorder/trace:trace_format",
        "@conda//:libtorch",
    ],
)

cc_library(
    name = "state",
    srcs = ["state.cc"],
    hdrs = ["state.h"],
    deps = [
        ":entries",
        ":public_header",
        ":run",
        "@conda//:libtorch",
    ],
)

cc_library(
    name = "profile",
    srcs = ["profile.cc"],
    hdrs = ["profile.h"],
    deps = [
        ":gpus",
        ":recorder",
        ":run",
        "@conda//:libtorch",
    ],
)

cc_library(
    name = "replay",
    srcs = ["replay.cc"],
    hdrs = ["replay.h"],
    deps = [
        ":entries",
        ":gpus",
        ":journal",
        ":profile",
        ":run",
        "@conda//:libtorch",
    ],
)

cc_library(
    name = "libtorch",
    srcs = ["audit.cc"],
    deps = [
        ":entries",
        ":gpus",
        ":profile",
        ":public_header",
        ":replay",
        ":run",
        ":state",
        "@conda//:libtorch",
    ],
)

cc_library(
    name = "reference_tasks",
    srcs = ["reference/tasks.cc"],
    hdrs = ["reference/tasks.h"],
    copts = ["-O0"],
    deps = ["@conda//:libtorch"],
)

cc_library(
    name = "reference_training",
    srcs = ["reference/training.cc"],
    hdrs = ["reference/training.h"],
    copts = ["-O0"],
    deps = [
        ":libtorch",
        ":public_header",
        ":reference_tasks",
        "@conda//:libtorch",
    ],
)

cc_binary(
    name = "twinrun-reference",
    srcs = ["reference/main.cc"],
    copts = ["-O0"],
    deps = [":reference_training"],
)

# Users compile these against their own LibTorch, whose ABI changes with each release.
filegroup(
    name = "sources",
    srcs = ["CMakeLists.txt"] + glob([
        "**/*.cc",
        "**/*.h",
    ]),
)
