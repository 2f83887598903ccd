// What `twinrun` has been asked to do.

#ifndef CLIENT_CLI_COMMAND_LINE_H_
#define CLIENT_CLI_COMMAND_LINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "platform/limits.h"
#include "platform/net/address.h"

namespace twinrun {

// The first three codes mean what they do for cmp(1).
enum ExitCode : int {
  kExitSuccess = 0,
  kExitDiverged = 1,
  kExitTrouble = 2,
  // With --bisect, these replace kExitTrouble. They make git skip the commit or end the bisection.
  kExitSkipCommit = 125,
  kExitAbortBisect = 128
};

// A comment that lists commands says which of them use the fields below it.
struct CommandLine {
  enum class Command {
    // check, resume, diagnose, seeds or diff.
    kAudit,
    kSubmit,
    kRecord,
    kRecheck,
    kList,
    kShow,
    kWatch,
    kLogs,
    kCancel,
    kCompare,
    kHistory,
    kSend,
    kExport,
    kSign,
    kVerify,
    kKey,
    kWorkers,
    kToken,
    kLog,
    kBackup,
    kDelete,
    kGc,
    kServe,
    kWorker,
    kSelftest,
    kDemo,
    kInit,
    kCompletions
  };
  Command command = Command::kAudit;
  // The address of a shared server. Empty for an embedded one.
  std::string server;
  std::string token_file;
  // The path given with --ca.
  std::string authorities;
  bool json = false;

  // For an audit, each pair is the name of a spec field and the text that was typed for it.
  std::vector<std::pair<std::string, std::string>> spec_fields;
  // diff: each command in those fields is a whole line.
  bool has_sides = false;
  // check, resume, diff and submit.
  std::string junit;
  bool bisect = false;

  // seeds: how many seeds to add to `job`.
  int add_seeds = 0;

  // recheck. It also uses `path` for --snapshots, and `python`.
  int windows = 0;
  int64_t at = 0;
  std::string seed;
  // list.
  std::optional<std::string> wrote;

  // submit and init.
  std::string spec_file = "twinrun.yaml";
  bool schema = false;
  bool detach = false;
  // The job that the command is about. Empty for the newest.
  std::string job;
  // show.
  bool reproducer = false;
  bool open = false;
  // show, compare and export.
  std::string output;
  std::string format;
  // list and log.
  int limit = 20;
  // logs.
  std::string run;
  int node = 0;
  bool follow = false;
  // compare: JOB or JOB/RUN.
  std::vector<std::string> runs;

  // send.
  std::string tracker;
  std::string tracker_destination;
  std::string project = "twinrun";

  // export.
  bool with_source = false;
  bool with_logs = false;
  bool with_reproducers = false;
  bool pdf = false;
  // sign, verify, key and backup.
  std::string path;
  std::vector<std::string> keys;
  std::vector<std::string> weights;
  std::string signer;
  std::string meaning;
  bool record_only = false;

  // token and key.
  std::string action;
  std::string token_name;
  std::string role;

  // log.
  std::string head;

  // gc and serve.
  std::optional<absl::Duration> keep;
  bool dry_run = false;

  // serve.
  std::string listen = kDefaultAddress;
  std::string tls_certificate;
  std::string tls_key;
  // The address of the web pages. If it is empty, they use the port after that of `listen`.
  std::string http;
  double lease_seconds = 30;
  int attempts = kDefaultAttempts;
  int queue_limit = kDefaultQueueLimit;
  int64_t trace_limit = kDefaultTraceLimit;
  std::string slurm_script;
  int slurm_limit = kDefaultSlurmLimit;
  // worker.
  std::string one_run_of;
  std::string address;
  // workers.
  std::string cleared_device;
  // worker, seeds and submit. 0 for the default.
  int slots = 0;
  // selftest.
  std::vector<std::string> parts;
  // demo, selftest and send. Empty for the default.
  std::string python;
  // completions.
  std::string shell;
};

}  // namespace twinrun

#endif  // CLIENT_CLI_COMMAND_LINE_H_
