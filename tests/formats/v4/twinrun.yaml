# A job for `twinrun submit`. It runs in this file's folder.
# `twinrun init --schema` prints every key, as a JSON Schema that editors can use.
version: 1
command: ["python", "train.py"]

# check, resume, diagnose or seeds.
audit: check

# Stop each run early.
# steps: 200
# timeout: 2h

# Large inputs, which are not stored or sent.
# data: [../datasets]

# These are stored with the job, unless they look like secrets.
# env:
#   OMP_NUM_THREADS: 8

# For a seeds audit.
# seeds: 5
# variants:
#   faster: --lr 0.01
