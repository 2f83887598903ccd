filegroup(
    name = "demo",
    srcs = [
        "bars/train_bars.py",
        "digits/train.py",
    ],
    visibility = ["//:__pkg__"],
)
