load("//tools/bazel:embed.bzl", "embedded_text")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "csv",
    srcs = ["csv.cc"],
    hdrs = ["csv.h"],
    deps = [
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_library(
    name = "formats",
    srcs = ["formats.cc"],
    hdrs = ["formats.h"],
    deps = [
        ":csv",
        ":html",
        ":markdown",
        ":text",
        "//audit/report/sections:document",
        "//platform:json",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "html",
    srcs = ["html.cc"],
    hdrs = ["html.h"],
    deps = [
        ":live_js",
        ":page_css",
        ":page_html",
        "//audit/report:outline",
        "//platform:text",
        "//platform:version",
        "//platform/crypto:sha256",
        "@conda//:abseil",
        "@conda//:inja",
        "@conda//:re2",
    ],
)

cc_library(
    name = "junit",
    srcs = ["junit.cc"],
    hdrs = ["junit.h"],
    deps = [
        ":text",
        "//audit/report/sections:findings",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "markdown",
    srcs = ["markdown.cc"],
    hdrs = ["markdown.h"],
    deps = [
        "//audit/report:outline",
        "//platform:text",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = [
        "//audit/report:outline",
        "//audit/report/sections:causes",
        "//audit/report/sections:changes",
        "//audit/report/sections:diagnosis",
        "//audit/report/sections:findings",
        "//audit/report/sections:restarts",
        "//audit/report/sections:results",
        "//audit/report/sections:seeds",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

embedded_text(
    name = "live_js",
    src = "live.js",
)

embedded_text(
    name = "page_css",
    src = "page.css",
)

embedded_text(
    name = "page_html",
    src = "page.html",
)
