load("//tools/bazel:embed.bzl", "embedded_text")
load("//tools/bazel:layers.bzl", "users")
load("//tools/bazel:proto.bzl", "proto_cc_library")

package(default_visibility = users())

# Each file, and the files that it imports.
IMPORTS = {
    "access": [],
    "admin_service": ["access"],
    "baseline": [
        "fingerprint",
        "spec",
    ],
    "cause": [],
    "diff": [
        "cause",
        "settings",
    ],
    "evidence": [
        "access",
        "report",
    ],
    "evidence_service": ["evidence"],
    "fingerprint": [],
    "history": [
        "fingerprint",
        "report",
    ],
    "job": [
        "diff",
        "record",
        "report",
        "run",
        "spec",
    ],
    "job_service": [
        "fingerprint",
        "history",
        "job",
        "record",
        "report",
        "run",
        "snapshot",
        "spec",
        "timeline",
        "worker_service",
    ],
    "journal": ["cause"],
    "part": [
        "job",
        "record",
        "run",
        "spec",
    ],
    "probe": [
        "fingerprint",
        "run",
    ],
    "record": [],
    "report": [
        "baseline",
        "cause",
        "diff",
        "fingerprint",
        "record",
        "seeds",
        "settings",
        "spec",
        "timeline",
    ],
    "results": [],
    "run": [
        "cause",
        "diff",
        "fingerprint",
        "record",
        "settings",
        "spec",
    ],
    "seeds": ["spec"],
    "settings": [],
    "snapshot": [],
    "spec": [],
    "timeline": [],
    "values": [],
    "worker_service": [
        "fingerprint",
        "job",
        "run",
        "snapshot",
    ],
}

[
    proto_cc_library(
        name = name,
        src = "twinrun/v1/{}.proto".format(name),
        imports = ["twinrun/v1/{}.proto".format(file) for file in IMPORTS],
        service = name.endswith("_service"),
        deps = [":" + file for file in imports],
    )
    for name, imports in IMPORTS.items()
]

proto_cc_library(
    name = "health_descriptor",
    src = "grpc/health/v1/health.proto",
    imports = ["grpc/health/v1/health.proto"],
    alwayslink = True,
)

embedded_text(
    name = "spec_schema_json",
    src = "spec.schema.json",
)
