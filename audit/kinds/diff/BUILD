load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "diff_audit",
    deps = [
        ":bits",
        ":conclusion",
        ":files",
        ":finding",
        ":hidden",
        ":nudged",
        ":origin",
        ":places",
        ":rows",
        ":sides",
        ":steps",
        "//audit",
        "//audit/compare:fingerprint_diff",
        "//audit/job:framework",
        "//audit/planning:lab",
        "//audit/verdict:observations",
        "//audit/verdict:run_summary",
        "//audit/verdict:source_lines",
        "//platform:text",
        "//platform:version",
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
        "//audit/compare:results",
        "//audit/kinds/diff/values:sketches",
    ],
)

cc_module(
    name = "finding",
    deps = [
        "//audit/kinds/diff/values:sketches",
        "//proto:report",
    ],
)

cc_module(
    name = "steps",
    deps = [
        ":finding",
        "//audit",
        "//audit/kinds/diff/values:tensor_sets",
        "//audit/kinds/diff/values:value_files",
        "//audit/verdict:source_lines",
        "//recorder/trace:trace_format",
    ],
)

cc_module(
    name = "rows",
    deps = [
        ":finding",
        "//audit",
        "//audit/kinds/diff/values:value_files",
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
        "//audit",
        "//audit/kinds/diff/values:sketches",
        "//audit/kinds/diff/values:value_files",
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
        "//audit/kinds/diff/values:value_files",
        "//audit/verdict:source_lines",
    ],
)

cc_module(
    name = "nudged",
    deps = [
        ":finding",
        "//audit",
        "//audit/job:framework",
        "//audit/kinds/diff/values:value_files",
        "//audit/verdict:obstacle",
        "//recorder/trace:trace_format",
    ],
)
