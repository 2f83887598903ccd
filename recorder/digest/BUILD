load("//recorder:options.bzl", "FAST")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "digest",
    srcs = ["digest.cc"],
    hdrs = ["digest.h"],
    copts = FAST,
    deps = [
        ":instruction_set",
        ":parallel",
        ":strided",
        "//recorder:c_types",
    ],
)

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
