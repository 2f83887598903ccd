exports_files(["conda.BUILD"])
