package(default_visibility = ["//visibility:public"])

cc_library(
    name = "http_server",
    srcs = ["http_server.cc"],
    hdrs = ["http_server.h"],
    deps = [
        "//platform:text",
        "//platform/net:address",
        "@conda//:abseil",
        "@conda//:httplib",
        "@conda//:openssl",
    ],
)

cc_library(
    name = "job_pages",
    srcs = ["job_pages.cc"],
    hdrs = ["job_pages.h"],
    deps = [
        ":http_server",
        "//audit/history",
        "//audit/history:stored_runs",
        "//audit/report/formats",
        "//audit/report/sections:findings",
        "//server/core",
        "//server/reports:job_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "list_pages",
    srcs = ["list_pages.cc"],
    hdrs = ["list_pages.h"],
    deps = [
        ":http_server",
        "//audit/job:gpus",
        "//audit/report:outline",
        "//audit/report/sections:findings",
        "//platform:enum_word",
        "//platform:text",
        "//server/core",
        "//server/reports:job_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "monitoring",
    srcs = ["monitoring.cc"],
    hdrs = ["monitoring.h"],
    deps = [
        ":http_server",
        "//server/core",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "sessions",
    srcs = ["sessions.cc"],
    hdrs = ["sessions.h"],
    deps = [
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "site",
    srcs = ["site.cc"],
    hdrs = ["site.h"],
    deps = [
        ":http_server",
        ":job_pages",
        ":list_pages",
        ":monitoring",
        ":sessions",
        "//audit/report/formats:html",
        "//platform:text",
        "//platform/crypto:sha256",
        "//server/core",
        "@conda//:abseil",
    ],
)
