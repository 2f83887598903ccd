load("@conda//:prefix.bzl", "HAS_CUDA_LIBTORCH")
load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_library(
    name = "public_header",
    hdrs = ["include/twinrun/audit.h"],
    strip_include_prefix = "include",
)

cc_module(
    name = "session",
    linkopts = ["-ldl"],
    deps = [
        "//recorder:c_types",
        "//recorder/session:contract",
    ],
)

cc_module(
    name = "journal",
    deps = [":session"],
)

cc_library(
    name = "gpus_none",
    srcs = ["gpus_none.cc"],
    hdrs = ["gpus.h"],
    deps = [":session"],
)

# It compiles against a CPU build's headers too, so that it is checked everywhere.
cc_library(
    name = "gpus_cuda",
    srcs = ["gpus_cuda.cc"],
    hdrs = ["gpus.h"],
    local_defines = [] if HAS_CUDA_LIBTORCH else ["C10_CUDA_NO_CMAKE_CONFIGURE_FILE"],
    deps = [
        ":session",
        "@conda//:libtorch",
        "@cuda//:headers",
    ],
)

alias(
    name = "gpus",
    actual = ":gpus_cuda" if HAS_CUDA_LIBTORCH else ":gpus_none",
)

cc_module(
    name = "entries",
    deps = [
        ":gpus",
        ":session",
        "//recorder/trace:trace_format",
        "@conda//:libtorch",
    ],
)

cc_module(
    name = "state",
    deps = [
        ":entries",
        ":public_header",
        ":session",
        "@conda//:libtorch",
    ],
)

cc_module(
    name = "profile",
    deps = [
        ":gpus",
        ":session",
        "@conda//:libtorch",
    ],
)

cc_module(
    name = "replay",
    deps = [
        ":entries",
        ":gpus",
        ":journal",
        ":profile",
        ":session",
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
        ":session",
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
