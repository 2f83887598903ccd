load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "causes",
    deps = [
        "//audit/report:outline",
        "//audit/verdict:places",
        "//audit/verdict:source_lines",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "changes",
    deps = [
        "//audit/report:outline",
        "//platform:enum_word",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "diagnosis",
    deps = [
        ":causes",
        "//audit/job:framework",
        "//audit/report:outline",
        "//audit/verdict:observations",
        "//proto:report",
    ],
)

cc_module(
    name = "document",
    deps = [
        ":causes",
        ":changes",
        ":diagnosis",
        ":diff",
        ":findings",
        ":patch",
        ":record",
        ":restarts",
        ":results",
        ":seeds",
        "//audit/job:message_fields",
        "//audit/report:outline",
        "//audit/report/plots:timeline_plots",
        "//audit/verdict:headline",
        "//audit/verdict:observations",
        "//platform:enum_word",
        "//platform:text",
        "//proto:job",
        "//proto:job_service",
        "@conda//:re2",
    ],
)

cc_module(
    name = "findings",
    deps = [
        ":results",
        "//audit/report:outline",
        "//audit/verdict:places",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "//proto:report",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "restarts",
    deps = [
        ":causes",
        ":findings",
        "//audit/report:outline",
        "//audit/report/plots:timeline_plots",
        "//proto:report",
    ],
)

cc_module(
    name = "results",
    deps = [
        "//audit/report:outline",
        "//audit/verdict:observations",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "seeds",
    deps = [
        ":findings",
        "//audit/kinds/seeds:sentences",
        "//audit/report:outline",
        "//audit/report/plots:seed_plots",
        "//audit/statistics",
        "//platform:enum_word",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "patch",
    deps = [
        "//audit/report:outline",
        "//proto:cause",
    ],
)

cc_module(
    name = "record",
    deps = [
        "//audit/report:outline",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "diff",
    deps = [
        ":causes",
        ":findings",
        "//audit/report:outline",
        "//audit/report/plots:plot",
        "//audit/verdict:source_lines",
        "//platform:text",
        "//proto:report",
    ],
)
