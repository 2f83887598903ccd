load("//tools/bazel:embed.bzl", "embedded_text")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "database",
    srcs = ["database.cc"],
    hdrs = ["database.h"],
    deps = [
        "//platform:files",
        "@conda//:abseil",
        "@conda//:sqlite",
    ],
)

cc_library(
    name = "rows",
    hdrs = ["rows.h"],
    deps = [
        ":database",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "store",
    srcs = [
        "store.cc",
        "store_records.cc",
    ],
    hdrs = ["store.h"],
    deps = [
        ":1_first_sql",
        ":2_vacuum_due_sql",
        ":database",
        ":rows",
        "//audit/evidence:log_chain",
        "//platform:proto_time",
        "//platform:text",
        "//platform/crypto:sha256",
        "//proto:access",
        "//proto:evidence",
        "//proto:job",
        "//proto:snapshot",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "run_files",
    srcs = ["run_files.cc"],
    hdrs = ["run_files.h"],
    deps = [
        "//platform:files",
        "//platform:limits",
        "//platform:text",
        "//proto:run",
        "//recorder/trace:trace_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "retention",
    srcs = ["retention.cc"],
    hdrs = ["retention.h"],
    deps = [
        ":run_files",
        ":store",
        "//platform:proto_time",
        "//platform:text",
        "//proto:admin_service",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "backup",
    srcs = ["backup.cc"],
    hdrs = ["backup.h"],
    deps = [
        ":retention",
        ":run_files",
        ":store",
        "//platform:files",
        "@conda//:abseil",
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
