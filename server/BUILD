load("//tools/bazel:embed.bzl", "embedded_text")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "access",
    srcs = ["access.cc"],
    hdrs = ["access.h"],
    deps = [
        ":store",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:random_id",
        "//platform:sha256",
        "//proto:access",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "admin_service",
    srcs = ["admin_service.cc"],
    hdrs = ["admin_service.h"],
    deps = [
        ":core",
        ":handlers",
        "//proto:admin_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "archive",
    srcs = ["archive.cc"],
    hdrs = ["archive.h"],
    deps = [
        ":access",
        ":run_files",
        ":store",
        "//audit",
        "//audit/history",
        "//audit/history:code_diff",
        "//audit/history:series",
        "//audit/history:stored_runs",
        "//audit/job:secrets",
        "//audit/report/sections:document",
        "//audit/verdict:source_lines",
        "//platform:kinds_of_file",
        "//proto:job_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "auditor",
    srcs = ["auditor.cc"],
    hdrs = ["auditor.h"],
    deps = [
        ":archive",
        ":ownership",
        ":run_files",
        ":scheduler",
        ":store",
        "//audit",
        "//audit/kinds:planner",
        "//audit/timeline:timelines",
        "//platform:clock",
        "//recorder:trace_reader",
        "@conda//:abseil",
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

cc_library(
    name = "core",
    hdrs = ["core.h"],
    deps = [
        ":access",
        ":event_log",
        ":metrics",
        ":retention",
        ":run_files",
        ":scheduler",
        ":store",
        ":waiters",
    ],
)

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
    name = "event_log",
    srcs = ["event_log.cc"],
    hdrs = ["event_log.h"],
    deps = [
        ":job_events",
        ":scheduler",
        "//platform:enum_word",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "evidence_service",
    srcs = ["evidence_service.cc"],
    hdrs = ["evidence_service.h"],
    deps = [
        ":core",
        ":handlers",
        ":notary",
        "//proto:evidence_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "grpc_server",
    srcs = ["grpc_server.cc"],
    hdrs = ["grpc_server.h"],
    deps = [
        ":admin_service",
        ":core",
        ":evidence_service",
        ":job_service",
        ":worker_service",
        "//platform:address",
        "//platform:rpc",
        "//platform:text",
        "@conda//:abseil",
        "@conda//:grpc",
        "@conda//:grpc_reflection",
    ],
)

cc_library(
    name = "handlers",
    hdrs = ["handlers.h"],
    deps = [
        ":core",
        "//platform:rpc",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "job_events",
    srcs = ["job_events.cc"],
    hdrs = ["job_events.h"],
    deps = [":scheduler"],
)

cc_library(
    name = "job_service",
    srcs = ["job_service.cc"],
    hdrs = ["job_service.h"],
    deps = [
        ":archive",
        ":core",
        ":handlers",
        "//audit/kinds:spec",
        "//platform:limits",
        "//platform:rpc",
        "//platform:sha256",
        "//proto:job_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "metrics",
    srcs = ["metrics.cc"],
    hdrs = ["metrics.h"],
    deps = [
        ":job_events",
        ":scheduler",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:version",
        "@conda//:abseil",
        "@conda//:prometheus",
    ],
)

cc_library(
    name = "notary",
    srcs = ["notary.cc"],
    hdrs = ["notary.h"],
    deps = [
        ":archive",
        ":pdf",
        "//audit/evidence:bag",
        "//audit/evidence:export",
        "//audit/evidence:sign_off",
        "//audit/evidence:statement",
        "//platform:proto_time",
        "//platform:signing",
        "//proto:evidence_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "ownership",
    srcs = ["ownership.cc"],
    hdrs = ["ownership.h"],
    deps = [
        "//platform:files",
        "//platform:random_id",
        "//platform:sha256",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "pdf",
    srcs = ["pdf.cc"],
    hdrs = ["pdf.h"],
    deps = [
        "//platform:files",
        "//platform:program",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "queue",
    srcs = ["queue.cc"],
    hdrs = ["queue.h"],
    deps = [
        ":store",
        "//audit/job:gpus",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:worker_service",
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
    name = "rows",
    hdrs = ["rows.h"],
    deps = [
        ":database",
        "@conda//:abseil",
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
        "//recorder:trace_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_states",
    srcs = ["run_states.cc"],
    hdrs = ["run_states.h"],
    deps = [
        ":queue",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:worker_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "scheduler",
    srcs = [
        "scheduler.cc",
        "scheduler_leases.cc",
    ],
    hdrs = ["scheduler.h"],
    deps = [
        ":job_secrets",
        ":queue",
        ":run_states",
        ":store",
        "//platform:enum_word",
        "//platform:limits",
        "//platform:proto_time",
        "//platform:sha256",
        "//platform:text",
        "//platform:version",
        "//proto:job",
        "//proto:worker_service",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        ":auditor",
        ":core",
        ":grpc_server",
        ":ownership",
        ":ticker",
        "//platform:address",
        "//platform:clock",
        "//platform:files",
        "//platform:limits",
        "//platform:rpc",
        "//proto:health_descriptor",
        "//server/slurm:supply",
        "//server/web:http_server",
        "//server/web:monitoring",
        "//server/web:site",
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
        "//platform:sha256",
        "//platform:text",
        "//proto:access",
        "//proto:evidence",
        "//proto:job",
        "//proto:snapshot",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "ticker",
    srcs = ["ticker.cc"],
    hdrs = ["ticker.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "waiters",
    srcs = ["waiters.cc"],
    hdrs = ["waiters.h"],
    deps = [
        ":ticker",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "worker_service",
    srcs = ["worker_service.cc"],
    hdrs = ["worker_service.h"],
    deps = [
        ":core",
        ":handlers",
        "//platform:rpc",
        "//proto:worker_service",
        "@conda//:abseil",
    ],
)

embedded_text(
    name = "1_first_sql",
    src = "migrations/1_first.sql",
)

exports_files(
    [
        "run_states.cc",
        "run_states.h",
        "scheduler.cc",
        "scheduler.h",
        "scheduler_leases.cc",
    ],
)

embedded_text(
    name = "2_vacuum_due_sql",
    src = "migrations/2_vacuum_due.sql",
)

cc_library(
    name = "job_secrets",
    srcs = ["job_secrets.cc"],
    hdrs = ["job_secrets.h"],
    deps = [
        "//audit/job:secrets",
        "//platform:files",
        "@conda//:abseil",
    ],
)
