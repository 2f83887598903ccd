load("//tools/bazel:embed.bzl", "embedded_text")

package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "axis",
    srcs = ["axis.cc"],
    hdrs = ["axis.h"],
    deps = [
        ":figures",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "causes",
    srcs = ["causes.cc"],
    hdrs = ["causes.h"],
    deps = [
        ":outline",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "changes",
    srcs = ["changes.cc"],
    hdrs = ["changes.h"],
    deps = [
        ":outline",
        "//platform:enum_word",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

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
    name = "diagnosis",
    srcs = ["diagnosis.cc"],
    hdrs = ["diagnosis.h"],
    deps = [
        ":causes",
        ":outline",
        "//audit:observations",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "document",
    srcs = ["document.cc"],
    hdrs = ["document.h"],
    deps = [
        ":causes",
        ":changes",
        ":diagnosis",
        ":findings",
        ":outline",
        ":restarts",
        ":results",
        ":seeds",
        ":timeline_plots",
        "//audit:message_fields",
        "//platform:enum_word",
        "//platform:text",
        "//proto:job",
        "//proto:job_service",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "figures",
    hdrs = ["figures.h"],
)

cc_library(
    name = "findings",
    srcs = ["findings.cc"],
    hdrs = ["findings.h"],
    deps = [
        ":outline",
        ":results",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "formats",
    srcs = ["formats.cc"],
    hdrs = ["formats.h"],
    deps = [
        ":csv",
        ":document",
        ":html",
        ":markdown",
        ":text",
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
        ":outline",
        ":page_css",
        ":page_html",
        "//platform:sha256",
        "//platform:text",
        "//platform:version",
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
        ":findings",
        ":text",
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
        ":outline",
        "//platform:text",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "outline",
    srcs = ["outline.cc"],
    hdrs = ["outline.h"],
    deps = [
        ":figures",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "plot",
    srcs = ["plot.cc"],
    hdrs = ["plot.h"],
    deps = [
        ":axis",
        ":figures",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "restarts",
    srcs = ["restarts.cc"],
    hdrs = ["restarts.h"],
    deps = [
        ":findings",
        ":outline",
        ":timeline_plots",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "seed_plots",
    srcs = ["seed_plots.cc"],
    hdrs = ["seed_plots.h"],
    deps = [
        ":axis",
        ":outline",
        ":plot",
        "//audit/seeds:sentences",
        "//proto:seeds",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "seeds",
    srcs = ["seeds.cc"],
    hdrs = ["seeds.h"],
    deps = [
        ":findings",
        ":outline",
        ":seed_plots",
        "//audit/seeds:sentences",
        "//audit/seeds:statistics",
        "//platform:enum_word",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = [
        ":causes",
        ":changes",
        ":diagnosis",
        ":findings",
        ":outline",
        ":restarts",
        ":results",
        ":seeds",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "timeline_plots",
    srcs = ["timeline_plots.cc"],
    hdrs = ["timeline_plots.h"],
    deps = [
        ":axis",
        ":outline",
        ":plot",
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

cc_library(
    name = "results",
    srcs = ["results.cc"],
    hdrs = ["results.h"],
    deps = [
        ":outline",
        "//audit:observations",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)
