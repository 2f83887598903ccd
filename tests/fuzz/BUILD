FUZZERS = {
    "snapshot": [
        ":scratch",
        "//platform/crypto:sha256",
        "//worker/workspace:run_folder",
    ],
    "spec": [
        "//audit/kinds:spec",
        "//client/spec:spec_file",
    ],
    "weights": [
        ":scratch",
        "//audit/evidence:weights_files",
    ],
    "trace": [
        ":scratch",
        "//audit/compare:scalars",
        "//audit/compare:stream_comparison",
        "//recorder/digest:instruction_set",
    ],
}

cc_library(
    name = "scratch",
    hdrs = ["scratch.h"],
    deps = ["//platform:files"],
)

cc_library(
    name = "gcc_coverage",
    srcs = ["gcc_coverage.cc"],
    linkopts = ["-Wl,--wrap=__sanitizer_cov_trace_pc"],
    alwayslink = True,
)

[
    cc_library(
        name = name + "_target",
        srcs = [name + "_fuzzer.cc"],
        deps = deps + ["@conda//:abseil"],
        alwayslink = True,
    )
    for name, deps in FUZZERS.items()
]

# `./dev fuzz` builds these, and gives them libFuzzer.
[
    cc_binary(
        name = name + "_fuzzer",
        tags = ["manual"],
        deps = [
            ":gcc_coverage",
            ":{}_target".format(name),
        ],
    )
    for name in FUZZERS
]
