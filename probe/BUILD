filegroup(
    name = "probe",
    srcs = glob(["**/*.py"]),
    visibility = ["//:__pkg__"],
)
