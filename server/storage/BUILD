load("//tools/bazel:embed.bzl", "embedded_text")
load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "database",
    deps = [
        "//platform:files",
        "@conda//:sqlite",
    ],
)

cc_module(
    name = "rows",
    deps = [":database"],
)

cc_module(
    name = "store",
    more_srcs = ["store_records.cc"],
    deps = [
        ":1_first_sql",
        ":2_vacuum_due_sql",
        ":database",
        ":rows",
        "//audit/evidence:log_chain",
        "//audit/job:nodes",
        "//platform:proto_time",
        "//platform:text",
        "//platform/crypto:sha256",
        "//proto:access",
        "//proto:evidence",
        "//proto:job",
        "//proto:snapshot",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "run_files",
    deps = [
        "//platform:files",
        "//platform:limits",
        "//platform:node_files",
        "//platform:text",
        "//proto:run",
        "//recorder/trace:trace_reader",
    ],
)

cc_module(
    name = "retention",
    deps = [
        ":run_files",
        ":store",
        "//platform:proto_time",
        "//platform:text",
        "//proto:admin_service",
        "@conda//:re2",
    ],
)

cc_module(
    name = "backup",
    deps = [
        ":retention",
        ":run_files",
        ":store",
        "//platform:files",
    ],
)

embedded_text(
    name = "1_first_sql",
    src = "migrations/1_first.sql",
)

embedded_text(
    name = "2_vacuum_due_sql",
    src = "migrations/2_vacuum_due.sql",
)
