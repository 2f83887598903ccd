load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "http_server",
    deps = [
        "//platform:text",
        "//platform/net:address",
        "@conda//:httplib",
        "@conda//:openssl",
    ],
)

cc_module(
    name = "job_pages",
    deps = [
        ":http_server",
        "//audit/history",
        "//audit/history:stored_runs",
        "//audit/report/formats",
        "//audit/report/sections:findings",
        "//server/core",
        "//server/reports:job_reader",
    ],
)

cc_module(
    name = "list_pages",
    deps = [
        ":http_server",
        "//audit/job:gpus",
        "//audit/report:outline",
        "//audit/report/sections:findings",
        "//platform:enum_word",
        "//platform:text",
        "//server/core",
        "//server/reports:job_reader",
    ],
)

cc_module(
    name = "monitoring",
    deps = [
        ":http_server",
        "//server/core",
    ],
)

cc_module(
    name = "sessions",
    deps = [
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
    ],
)

cc_module(
    name = "site",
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
    ],
)
