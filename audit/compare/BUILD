load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "doubts",
    deps = ["//proto:report"],
)

cc_module(
    name = "evaluation",
    deps = [
        ":doubts",
        ":trace_scan",
        "//platform:text",
    ],
)

cc_module(
    name = "printed",
    deps = [
        ":result_files",
        "//platform:files",
        "//platform:node_files",
        "//platform:text",
        "//proto:report",
        "//proto:results",
        "@conda//:re2",
    ],
)

cc_module(
    name = "result_files",
    deps = [
        ":doubts",
        "//platform:files",
        "//proto:results",
    ],
)

cc_module(
    name = "results",
    deps = [
        ":doubts",
        ":evaluation",
        ":output_comparison",
        ":printed",
        ":result_files",
        ":trace_scan",
        "//audit",
        "//platform:files",
        "//platform:json",
        "//platform:node_files",
        "//proto:results",
    ],
)

cc_module(
    name = "trace_scan",
    copts = ["-O2"],
    deps = [
        "//platform:text",
        "//recorder/digest:instruction_set",
        "//recorder/trace:trace_reader",
    ],
)

cc_module(
    name = "record_diff",
    copts = ["-O2"],
    deps = [
        ":trace_scan",
        "//recorder/trace:trace_reader",
    ],
)

cc_module(
    name = "stream_comparison",
    copts = ["-O2"],
    deps = [
        ":record_diff",
        ":trace_scan",
        "//platform:text",
        "//platform:version",
        "//proto:report",
    ],
)

cc_module(
    name = "output_comparison",
    deps = [
        ":trace_scan",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "run_comparison",
    deps = [
        ":output_comparison",
        ":stream_comparison",
        ":trace_scan",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "replica_drift",
    deps = [
        ":record_diff",
        ":trace_scan",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "scalars",
    deps = [":trace_scan"],
)

cc_module(
    name = "fingerprint_diff",
    deps = [
        "//audit/job:message_fields",
        "//proto:fingerprint",
    ],
)
