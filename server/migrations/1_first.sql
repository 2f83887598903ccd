-- Messages of twinrun.v1 are stored whole. The other columns repeat parts of them, for queries.

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  request_id TEXT UNIQUE,
  -- The server that schedules the job: 'service', or the token of an embedded one.
  owner TEXT NOT NULL,
  open INTEGER NOT NULL,
  revision INTEGER NOT NULL,
  machine_id TEXT NOT NULL,
  verdict TEXT NOT NULL,
  -- A Job, without its runs.
  job BLOB NOT NULL
) STRICT;
CREATE INDEX open_jobs ON jobs (owner) WHERE open;

CREATE TABLE reports (
  job INTEGER PRIMARY KEY REFERENCES jobs,
  report BLOB NOT NULL
) STRICT;

CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  job INTEGER NOT NULL REFERENCES jobs,
  name TEXT NOT NULL,
  -- The kind of machine that its plan asks for, or '' for the job's.
  machine_id TEXT NOT NULL,
  -- A Run.State.
  state INTEGER NOT NULL,
  worker TEXT NOT NULL,
  -- From the fingerprint, once the run has ended.
  stack_id TEXT NOT NULL,
  cpu TEXT NOT NULL,
  gpu TEXT NOT NULL,
  gpu_driver TEXT NOT NULL,
  cudnn TEXT NOT NULL,
  torch TEXT NOT NULL,
  run BLOB NOT NULL,
  UNIQUE (job, name)
) STRICT;
CREATE INDEX runs_by_state ON runs (state, worker);

CREATE TABLE snapshots (
  id TEXT PRIMARY KEY,
  snapshot BLOB NOT NULL
) STRICT;

CREATE TABLE chunks (
  sha256 TEXT PRIMARY KEY,
  data BLOB NOT NULL
) STRICT;
