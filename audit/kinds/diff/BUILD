load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "diff_audit",
    deps = [
        ":bits",
        ":conclusion",
        ":files",
        ":finding",
        ":hidden",
        ":origin",
        ":places",
        ":rows",
        ":sides",
        ":steps",
        "//audit",
        "//audit/compare:fingerprint_diff",
        "//audit/planning:lab",
        "//audit/verdict:observations",
        "//audit/verdict:run_summary",
        "//audit/verdict:source_lines",
        "//platform:text",
    ],
)

cc_module(
    name = "sides",
    deps = [
        "//audit/job:spec_rules",
        "//audit/verdict:repeat_audit",
        "//platform:text",
        "//proto:job",
        "@conda//:re2",
    ],
)

cc_module(
    name = "bits",
    deps = [
        ":sketches",
        "//audit/compare:results",
    ],
)

cc_module(
    name = "sketches",
    deps = ["//recorder/digest:sketch"],
)

cc_module(
    name = "value_files",
    deps = [
        "//audit",
        "//platform:json",
        "//proto:values",
        "//recorder/trace:trace_reader",
    ],
)

cc_module(
    name = "finding",
    deps = [
        ":sketches",
        "//proto:report",
    ],
)

cc_module(
    name = "tensor_sets",
    deps = [":sketches"],
)

cc_module(
    name = "steps",
    deps = [
        ":finding",
        ":tensor_sets",
        ":value_files",
        "//audit",
        "//audit/verdict:source_lines",
        "//recorder/trace:trace_format",
    ],
)

cc_module(
    name = "rows",
    deps = [
        ":finding",
        ":value_files",
        "//audit",
        "//recorder/trace:trace_format",
    ],
)

cc_module(
    name = "files",
    deps = [
        ":finding",
        "//audit",
        "//audit/compare:result_files",
        "//audit/compare:results",
        "//platform:files",
        "@conda//:re2",
    ],
)

cc_module(
    name = "operator_graph",
    deps = [
        ":sketches",
        ":value_files",
        "//audit",
        "//recorder/trace:trace_format",
    ],
)

cc_module(
    name = "origin",
    deps = [
        ":finding",
        ":operator_graph",
    ],
)

cc_module(
    name = "places",
    deps = [
        ":origin",
        "//audit",
        "//audit/verdict:source_lines",
    ],
)

cc_module(
    name = "conclusion",
    deps = [
        ":finding",
        "//audit/verdict:obstacle",
        "//audit/verdict:source_lines",
        "//platform:text",
    ],
)

cc_module(
    name = "hidden",
    deps = [
        ":finding",
        ":value_files",
        "//audit/verdict:source_lines",
    ],
)
