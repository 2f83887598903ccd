load("//tools/bazel:embed.bzl", "embedded_text")
load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "csv",
    deps = [
        "//platform:text",
        "//proto:report",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_module(
    name = "formats",
    deps = [
        ":csv",
        ":html",
        ":markdown",
        ":text",
        "//audit/report/sections:document",
        "//platform:json",
    ],
)

cc_module(
    name = "html",
    deps = [
        ":live_js",
        ":page_css",
        ":page_html",
        "//audit/report:outline",
        "//platform:text",
        "//platform:version",
        "//platform/crypto:sha256",
        "@conda//:inja",
        "@conda//:re2",
    ],
)

cc_module(
    name = "junit",
    deps = [
        ":text",
        "//audit/report/sections:findings",
        "//audit/verdict:headline",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
    ],
)

cc_module(
    name = "markdown",
    deps = [
        "//audit/report:outline",
        "//platform:text",
        "@conda//:re2",
    ],
)

cc_module(
    name = "text",
    deps = [
        "//audit/report:outline",
        "//audit/report/sections:causes",
        "//audit/report/sections:changes",
        "//audit/report/sections:diagnosis",
        "//audit/report/sections:diff",
        "//audit/report/sections:findings",
        "//audit/report/sections:patch",
        "//audit/report/sections:record",
        "//audit/report/sections:restarts",
        "//audit/report/sections:results",
        "//audit/report/sections:seeds",
        "//audit/verdict:headline",
        "//audit/verdict:observations",
        "//platform:text",
        "//proto:report",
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
