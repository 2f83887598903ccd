load("//recorder:options.bzl", "FAST")
load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(
    name = "digest",
    copts = FAST,
    deps = [
        ":instruction_set",
        ":parallel",
        ":strided",
        "//recorder:c_types",
    ],
)

cc_module(
    name = "instruction_set",
    copts = FAST,
    deps = [
        ":xxh3_avx2",
        ":xxh3_avx512",
        ":xxh3_baseline",
    ],
)

cc_module(
    name = "parallel",
    copts = FAST,
    linkopts = ["-ldl"],
)

cc_module(
    name = "strided",
    copts = FAST,
    deps = ["//recorder:c_types"],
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

exports_files(["xxh3.h"])

cc_module(
    name = "sketch",
    copts = FAST,
    deps = ["//recorder:c_types"],
)
