-- Messages of twinrun.v1 are stored whole. The other columns repeat parts of them, for twinrun's
-- queries and for those of other SQLite clients.

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  request_id TEXT UNIQUE,
  -- The server that schedules the job: 'service', or the token of an embedded one.
  owner TEXT NOT NULL,
  submitter TEXT NOT NULL,
  open INTEGER NOT NULL,
  revision INTEGER NOT NULL,
  machine_id TEXT NOT NULL,
  -- The name of a Verdict.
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

CREATE TABLE tokens (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  -- Of the secret, which has 256 random bits and so needs no slow hash.
  sha256 TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL,
  revoked INTEGER NOT NULL,
  token BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX tokens_in_force ON tokens (name) WHERE NOT revoked;

-- The fields of an AuditLogEntry, as text, so that any SQLite client can check the chain.
CREATE TABLE audit_log (
  number INTEGER PRIMARY KEY,
  time TEXT NOT NULL,
  who TEXT NOT NULL,
  action TEXT NOT NULL,
  subject TEXT NOT NULL,
  detail TEXT NOT NULL,
  sha256 TEXT NOT NULL
) STRICT;
CREATE INDEX audit_log_by_subject ON audit_log (subject);
CREATE TRIGGER audit_log_keeps BEFORE DELETE ON audit_log
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_log_stays BEFORE UPDATE ON audit_log
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- The one on DELETE does not fire for INSERT OR REPLACE.
CREATE TRIGGER audit_log_grows BEFORE INSERT ON audit_log
WHEN NEW.number <= (SELECT max(number) FROM audit_log)
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;

CREATE TABLE signing_keys (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  -- As PEM. Empty once the key is retired.
  private_key TEXT NOT NULL,
  -- A SigningKey.
  key BLOB NOT NULL
) STRICT;
