package(default_visibility = ["//visibility:public"])

cc_library(
    name = "job_reader",
    srcs = ["job_reader.cc"],
    hdrs = ["job_reader.h"],
    deps = [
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
        "//server/auth:access",
        "//server/storage:run_files",
        "//server/storage:store",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "notary",
    srcs = ["notary.cc"],
    hdrs = ["notary.h"],
    deps = [
        ":job_reader",
        ":pdf",
        "//audit/evidence:bag",
        "//audit/evidence:export",
        "//audit/evidence:sign_off",
        "//audit/evidence:statement",
        "//platform:proto_time",
        "//platform/crypto:signing",
        "//proto:evidence_service",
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
