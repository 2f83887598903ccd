load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "archives",
    deps = [
        ":bag",
        "//audit",
        "//platform:files",
        "//platform:text",
        "//proto:snapshot",
        "@conda//:libarchive",
    ],
)

cc_module(
    name = "bag",
    deps = [
        "//platform:files",
        "//platform/crypto:sha256",
    ],
)

cc_module(
    name = "derived_files",
    deps = [
        "//audit/compare:trace_scan",
        "//audit/report/formats:csv",
        "//platform:files",
        "//proto:evidence",
        "//proto:report",
    ],
)

cc_module(
    name = "evidence_document",
    deps = [
        "//audit/report/sections:document",
        "//audit/report/sections:findings",
        "//platform:text",
        "//proto:evidence",
    ],
)

cc_module(
    name = "export",
    deps = [
        ":archives",
        ":bag",
        ":derived_files",
        ":evidence_document",
        ":provenance",
        ":recomputation",
        ":statement",
        "//audit",
        "//audit/job:secrets",
        "//audit/report/formats:html",
        "//audit/report/sections:document",
        "//audit/verdict:obstacle",
        "//platform:files",
        "//platform:json",
        "//platform:node_files",
        "//platform:proto_time",
        "//platform:version",
        "//platform/crypto:signing",
        "//proto:evidence",
        "//proto:snapshot",
        "//recorder/trace:trace_format",
        "@conda//:re2",
    ],
)

cc_module(name = "pickled_tensors")

cc_module(
    name = "recomputation",
    deps = [
        ":bag",
        "//audit/kinds:planner",
        "//audit/kinds:spec",
        "//audit/verdict:places",
        "//platform:files",
        "//platform:version",
        "//proto:job",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "sign_off",
    deps = [
        ":bag",
        ":statement",
        "//platform:proto_time",
        "//platform:text",
        "//platform/crypto:signing",
        "//proto:evidence",
    ],
)

cc_module(
    name = "statement",
    deps = [
        ":bag",
        "//platform:json",
        "//platform:version",
        "//platform/crypto:signing",
        "//proto:evidence",
    ],
)

cc_module(
    name = "verification",
    deps = [
        ":bag",
        ":derived_files",
        ":log_chain",
        ":provenance",
        ":recomputation",
        ":sign_off",
        ":statement",
        ":weights_match",
        "//audit/report/formats:html",
        "//platform:json",
        "//platform:text",
        "//platform:version",
        "//platform/crypto:sha256",
        "//platform/crypto:signing",
        "//proto:evidence",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "weights_files",
    deps = [
        ":archives",
        ":bag",
        ":pickled_tensors",
        "//platform:files",
        "//platform:json",
        "//platform/crypto:sha256",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_module(
    name = "weights_match",
    deps = [
        ":bag",
        ":weights_files",
        "//audit/compare:trace_scan",
        "//platform:json",
        "//platform:text",
        "//proto:evidence",
    ],
)

cc_module(
    name = "saved_weights",
    deps = [
        ":bag",
        ":provenance",
        ":weights_files",
        "//audit/compare:trace_scan",
        "//platform:files",
        "//platform:json",
        "//platform/crypto:file_sha256",
        "//platform/crypto:sha256",
        "//proto:evidence",
        "//proto:results",
    ],
)

cc_module(
    name = "log_chain",
    deps = [
        "//platform/crypto:sha256",
        "//proto:access",
    ],
)

cc_module(
    name = "provenance",
    deps = [
        ":bag",
        ":statement",
        "//audit/kinds/record:chain",
        "//platform:files",
        "//platform:json",
        "//platform:proto_time",
        "//proto:job",
        "@conda//:nlohmann_json",
    ],
)
