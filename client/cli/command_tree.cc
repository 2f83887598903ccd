#include "client/cli/command_tree.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/command_builder.h"
#include "client/spec/spec_values.h"
#include "platform/version.h"

namespace twinrun {
namespace {

class Builder : public CommandBuilder {
 public:
  using CommandBuilder::CommandBuilder;

  void AddAll() {
    app_.name("twinrun");
    app_.description("twinrun finds where two runs of a training script part.");
    app_.set_version_flag("--version", absl::StrCat("twinrun ", kVersion));
    app_.require_subcommand(1);
    app_.get_formatter()->column_width(34);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.footer(
        "Start with:  twinrun check -- python train.py\n\n"
        "Exit codes:  0 identical, or plain success; 1 diverged; 2 anything else.\n"
        "Jobs are kept in TWINRUN_HOME, by default ~/.local/share/twinrun.\n");
    AddAudit("check", "Run a command twice, and name the step, the line and the fix if they differ",
             "twinrun check -- python train.py\n"
             "twinrun check --runs 5 -- python train.py --lr 0.1\n"
             "twinrun check --steps 200 --data ../imagenet -- bash run.sh\n"
             "git bisect run twinrun check --bisect --baseline ../good.yaml -- python train.py");
    AddAudit("resume", "Kill a run and restart it, and name the state that its checkpoint loses",
             "twinrun resume -- python train.py\n"
             "twinrun resume --kill-after 130,250 --resume-args='--resume {checkpoint}' -- python "
             "train.py");
    AddAudit("diagnose",
             "Find which settings a job needs, their cost, and what else changes its bits",
             "twinrun diagnose -- python train.py\ntwinrun diagnose --steps 50 -- python train.py");

    AddSeeds();
    AddDiff();
    AddRecordAndRecheck();

    CLI::App& submit = Add(Command::kSubmit, "submit", "Run the audit that a spec file describes",
                           "twinrun submit\ntwinrun submit --server HOST:PORT --detach audit.yaml");
    submit
        .add_option("SPEC", line_.spec_file, "A YAML or JSON file, or - for stdin (twinrun.yaml)")
        ->type_name("");
    AddCount(submit, "--slots", line_.slots, 1024,
             "With no server, how many seeds run at once (1)");
    submit.add_flag("--detach", line_.detach, "Print the job's id and leave it to the server");
    AddJson(submit, "Print the report as JSON, or with --detach the job");
    for (const char* name : {"check", "resume", "submit"}) AddCiFlags(*app_.get_subcommand(name));

    CLI::App& list = Add(Command::kList, "list", "List jobs, newest first",
                         "twinrun list --limit 100\ntwinrun list --wrote model.pt");
    list.add_option("--wrote", line_.wrote,
                    "Only those that wrote a file with these contents. Exit 1 if none did")
        ->type_name("FILE");
    AddCount(list, "--limit", line_.limit, 1'000'000, "How many (20)");
    AddJson(list, "Print them as JSON");

    CLI::App& show =
        AddJob(Add(Command::kShow, "show", "Print a job's report",
                   "twinrun show\ntwinrun show 7 --open\ntwinrun show 7 -o report.html\n"
                   "twinrun show 7 --format markdown"));
    AddJson(show, "Print it as JSON");
    show.add_flag("--reproducer", line_.reproducer,
                  "Print the script that --save-reproducer stored")
        ->excludes("--json");
    AddSaving(show);
    show.add_flag("--open", line_.open, "Open it in a browser, with plots")
        ->excludes("--json", "--reproducer", "--output", "--format");
    AddJson(AddJob(Add(Command::kWatch, "watch", "Follow a job to its verdict", "twinrun watch 7")),
            "Print the report as JSON");

    CLI::App& logs =
        AddJob(Add(Command::kLogs, "logs", "Print what a run wrote to stdout and stderr",
                   "twinrun logs 7\ntwinrun logs 7/twin-2 --follow"));
    logs.add_option("--run", line_.run, "Which run (the one that failed, or the first)")
        ->type_name("NAME");
    logs.add_option("--node", line_.node, "Which node, if the run was on several workers (0)")
        ->type_name("K");
    logs.add_flag("-f,--follow", line_.follow, "Go on printing until the run ends");

    Add(Command::kCancel, "cancel", "End a job, keeping what it has compared", "twinrun cancel 7")
        .add_option("JOB", line_.job, "The job's id")
        ->required()
        ->type_name("");
    AddCompareHistoryAndSend();
    AddEvidence();

    CLI::App& workers = Add(Command::kWorkers, "workers", "List a server's workers",
                            "twinrun workers --server HOST:PORT");
    workers.add_option("--clear", line_.cleared_device, "Take the mark off this suspect device")
        ->type_name("DEVICE");
    AddJson(workers, "Print them as JSON");

    AddServe();
    AddAdministration();
    AddWorker();
    AddFirstSteps();
  }

 private:
  void AddFirstSteps() {
    CLI::App& init =
        Add(Command::kInit, "init", "Write a first job spec",
            "twinrun init\ntwinrun init -o nightly.yaml -- python train.py --epochs 2");
    init.usage("Usage: twinrun init [OPTIONS] [-- COMMAND...]");
    init.add_option("-o,--output", line_.spec_file, "A new file (twinrun.yaml)")->type_name("FILE");
    init.add_flag("--schema", line_.schema, "Only print the JSON Schema of specs")
        ->excludes("--output");

    AddPython(Add(Command::kDemo, "demo",
                  "Audit a small CNN: one IDENTICAL verdict, and one DIVERGED", "twinrun demo"),
              "torch");

    CLI::App& completions =
        Add(Command::kCompletions, "completions", "Print a shell's completion script",
            "source <(twinrun completions bash)\ntwinrun completions fish | source");
    Restrict(completions.add_option("SHELL", line_.shell, "bash, zsh or fish")->type_name(""),
             {"bash", "zsh", "fish"});

    CLI::App& selftest =
        Add(Command::kSelftest, "selftest", "Prove that audits work on this machine and its GPUs",
            "twinrun selftest\ntwinrun selftest attention triton --python .venv/bin/python --json");
    const std::vector<std::string> parts = {"recorder", "attention", "autotuning", "pooling",
                                            "lstm",     "amp",       "compile",    "triton",
                                            "diff",     "jax",       "record"};
    CLI::Option* part = selftest.add_option(
        "PART", line_.parts,
        absl::StrCat("Any of ", absl::StrJoin(parts, ", "), " (all, or with no GPU the first)"));
    Restrict(part->type_name(""), parts);
    part->required(false);
    AddPython(selftest, "torch");
    AddJson(selftest, "Print the results as JSON");
  }

  void AddAudit(const std::string& audit, const std::string& purpose, std::string_view examples) {
    CLI::App& check = Add(Command::kAudit, audit, purpose, examples);
    check.usage(absl::StrCat("Usage: twinrun ", audit, " [OPTIONS] -- COMMAND..."));
    for (const SpecFlag& flag : kSpecFlags) {
      if (flag.audits.empty() || absl::StrContains(flag.audits, audit)) AddSpecFlag(check, flag);
    }
    choices_[check.get_option_no_throw("--level")] = {"full", "light"};
    choices_[check.get_option_no_throw("--direction")] = {"lower", "higher"};
    choices_[check.get_option("--reference")] = {"mlp", "cnn", "transformer"};
    AddJson(check, "Print the report as JSON");
  }

  void AddSeeds() {
    AddAudit("seeds", "Run several seeds, and tell whether a change beats the noise between them",
             "twinrun seeds --variant fast='--lr 0.01' -- python train.py\n"
             "twinrun seeds --seeds 10 --metric-pattern 'test accuracy' -- python train.py --seed "
             "{seed}\n"
             "twinrun seeds --add 5");
    CLI::App& seeds = *app_.get_subcommand("seeds");
    AddCount(seeds, "--slots", line_.slots, 1024, "With no server, how many runs at once (1)");
    CLI::Option* add = AddCount(seeds, "--add", line_.add_seeds, 1000,
                                "In place of a command: add seeds to a job that has ended");
    seeds.add_option("--job", line_.job, "That job's id (the newest seeds audit)")
        ->type_name("JOB")
        ->needs(add);
  }

  void AddDiff() {
    CLI::App& diff = Add(Command::kAudit, "diff",
                         "Tell whether two commands differ by more than rounding, and where",
                         "twinrun diff 'python before.py' 'python train.py'\n"
                         "twinrun diff --allow-rounding --revisions main 'python train.py'\n"
                         "twinrun diff --workers cpu,gpu 'python train.py'\ntwinrun diff 3 5");
    diff.usage("Usage: twinrun diff [OPTIONS] 'COMMAND A' 'COMMAND B'");
    const auto set = [&line = line_](const std::vector<std::string>& sides) {
      if (sides.size() > 2) throw CLI::ValidationError("put each of the two commands in quotes");
      line.has_sides = true;
      line.spec_fields.emplace_back("audit", "diff");
      if (sides.size() == 2) line.spec_fields.emplace_back("before", sides[0]);
      line.spec_fields.emplace_back("command", sides.back());
    };
    diff.add_option_function<std::vector<std::string>>(
            "SIDES", set, "Two commands, or two stored runs as JOB or JOB/RUN")
        ->required()
        ->type_name("");
    AddSpecFlag(diff, {"allow-rounding", nullptr, "Exit 0 if they differ only by rounding"});
    AddSpecFlag(diff, {"revisions", "A[,B]", "Run A, and B too, at these git revisions"});
    AddSpecFlag(diff, {"workers", "A,B",
                       "Run them on these: cpu, gpu, a GPU's model or a kind of machine"});
    AddSpecFlag(diff, {"enforce", nullptr, "Run both under the deterministic profile"});
    AddSpecFlags(diff,
                 {"training-only", "steps", "gpus", "nodes", "seed", "data", "root", "exclude",
                  "allow-write", "ignore-output", "env", "timeout", "stall-timeout", "name"});
    AddJson(diff, "Print the report as JSON");
    AddCiFlags(diff);
  }

  void AddRecordAndRecheck() {
    CLI::App& record =
        Add(Command::kRecord, "record",
            "Run a command for real, and keep a record of its steps and files",
            "twinrun record -- python train.py\ntwinrun record --enforce -- torchrun train.py");
    record.usage("Usage: twinrun record [OPTIONS] -- COMMAND...");
    AddSpecFlag(record, {"enforce", nullptr, "Run it under the deterministic profile"});
    AddSpecFlag(record, {"level", "LEVEL",
                         "light, or full: the model's state at every step, which costs more"});
    AddSpecFlag(record, {"exclude", "PATTERN", "Leave matching files out of the stored code"});
    AddSpecFlags(record, {"nodes", "gpus", "env", "seed", "data", "root", "name"});
    choices_[record.get_option("--level")] = {"full", "light"};

    CLI::App& recheck = Add(
        Command::kRecheck, "recheck", "Run windows of a record again, and compare them bit for bit",
        "twinrun recheck\ntwinrun recheck 7 --windows 61 --seed 'any words'\n"
        "twinrun recheck 7 --at 630\ntwinrun recheck evidence.zip --snapshots records");
    recheck.add_option("JOB", line_.job, "The record's id, or its export (the newest record)")
        ->type_name("");
    recheck.add_option("--windows", line_.windows, "How many, with the first and the last (5)")
        ->type_name("N")
        ->check(CLI::Range(1, INT32_MAX).description(""));
    recheck.add_option("--at", line_.at, "Only the window that holds this step")
        ->type_name("STEP")
        ->check(CLI::Range(1, INT32_MAX).description(""))
        ->excludes("--windows");
    recheck.add_option("--seed", line_.seed, "Draw the windows from this text (a random one)")
        ->type_name("TEXT")
        ->excludes("--at");
    recheck
        .add_option("--snapshots", line_.path,
                    "A folder that holds the record's own folders, if they have moved")
        ->type_name("DIR");
    recheck.add_option("--python", line_.python, "Run this in place of the command's first word")
        ->type_name("PATH");
    AddSpecFlags(recheck, {"no-explain", "explain-runs", "gpus", "allow-write", "env", "timeout",
                           "stall-timeout"});
    AddJson(recheck, "Print the report as JSON");
    AddCiFlags(recheck);
  }

  void AddServe() {
    CLI::App& serve = Add(
        Command::kServe, "serve", "Run a shared server. Every call needs a token",
        "twinrun serve\ntwinrun serve --listen 0.0.0.0:7447 --tls-cert cert.pem --tls-key key.pem");
    serve
        .add_option("--listen", line_.listen,
                    absl::StrCat("HOST:PORT or unix:PATH (", kDefaultAddress,
                                 "). Any but loopback needs TLS"))
        ->type_name("ADDRESS");
    serve
        .add_option("--tls-cert", line_.tls_certificate,
                    "The server's certificate and its chain, as PEM")
        ->type_name("FILE");
    serve.add_option("--tls-key", line_.tls_key, "Its private key")->type_name("FILE");
    const auto set_lease = [&line = line_](const std::string& text) {
      const absl::StatusOr<absl::Duration> span = ParseSpan(text);
      if (!span.ok() || *span < absl::Seconds(1) || *span > absl::Hours(24))
        throw CLI::ValidationError("--lease", "give a time from 1s to 24h");
      line.lease_seconds = absl::ToDoubleSeconds(*span);
    };
    serve
        .add_option_function<std::string>(
            "--lease", set_lease, "Take back a worker's runs after this long without word (30s)")
        ->type_name("TIME");
    serve
        .add_option("--http", line_.http,
                    "HOST:PORT for the pages and metrics, or none (the port after --listen's)")
        ->type_name("ADDRESS");
    AddCount(serve, "--attempts", line_.attempts, 100, "Give a run up after losing N workers (3)");
    AddCount(serve, "--queue-limit", line_.queue_limit, 10'000'000,
             "The most open jobs of one submitter (100000)");
    serve.add_option("--trace-limit", line_.trace_limit, "The largest trace (256GiB)")
        ->transform(CLI::AsSizeValue(false).description(""))
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
        ->type_name("SIZE");
    AddKeep(serve, "Each hour, delete the jobs that ended longer ago than this, such as 90d");
    serve
        .add_option("--slurm", line_.slurm_script,
                    "Start a worker for each run, with sbatch and this batch script")
        ->type_name("SCRIPT");
    AddCount(serve, "--slurm-limit", line_.slurm_limit, 10'000,
             "The most such workers at once (64)");
  }

  void AddWorker() {
    CLI::App& worker = Add(Command::kWorker, "worker", "Carry out a shared server's runs",
                           "twinrun worker --server HOST:PORT --slots 2");
    AddCount(worker, "--slots", line_.slots, 1024,
             "How many runs to take at once (one for each GPU, or 1)");
    worker.add_option("--address", line_.address, "Where a run's other nodes reach this machine")
        ->type_name("HOST");
    worker.add_option("--one-run-of", line_.one_run_of, "Take one run of this job, and exit")
        ->type_name("JOB")
        ->envname("TWINRUN_ONE_RUN_OF");
  }

  void AddKeep(CLI::App& app, const std::string& help) {
    const auto set = [&line = line_](const std::string& text) {
      const absl::StatusOr<absl::Duration> span = ParseSpan(text);
      if (!span.ok()) throw CLI::ValidationError("--keep", std::string(span.status().message()));
      // Someone who means 90 days, or 6 months, must not lose all but 90 seconds or 6 minutes.
      const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
      if (double n = 0; absl::SimpleAtod(absl::StripSuffix(lower, "m"), &n) && n > 0) {
        throw CLI::ValidationError("--keep", absl::StrCat("give a unit, as in ", n, "d or ", n,
                                                          "min. For months, give days"));
      }
      line.keep = *span;
    };
    app.add_option_function<std::string>("--keep", set, help)->type_name("TIME");
  }

  void AddAdministration() {
    CLI::App& token = Add(
        Command::kToken, "token", "Create, list or revoke a server's tokens",
        "twinrun token create ci --role submitter\ntwinrun token list\ntwinrun token revoke ci");
    Restrict(token.add_option("ACTION", line_.action, "create, list or revoke")->type_name(""),
             {"create", "list", "revoke"});
    token.add_option("NAME", line_.token_name, "Who or what is to hold it")->type_name("");
    token.add_option("--role", line_.role, "viewer, submitter, worker or admin")->type_name("ROLE");
    choices_[token.get_option("--role")] = {"viewer", "submitter", "worker", "admin"};
    AddJson(token, "Print the result as JSON");

    CLI::App& log =
        Add(Command::kLog, "log", "Show who did what, and check that the record is whole",
            "twinrun log\ntwinrun log 7\ntwinrun log --head SHA256");
    log.add_option("JOB", line_.job, "Show only this job's entries. For its output, see `logs`")
        ->type_name("");
    AddCount(log, "--limit", line_.limit, 1'000'000,
             "How many of the latest to show (20). All are checked");
    log.add_option("--head", line_.head,
                   "Also check that it still holds this head, from an earlier day")
        ->type_name("SHA256");
    AddJson(log, "Print the entries as JSON");

    Add(Command::kDelete, "delete", "Remove a job that has ended, with its report and traces",
        "twinrun delete 7")
        .add_option("JOB", line_.job, "The job's id")
        ->required()
        ->type_name("");
    CLI::App& gc = Add(Command::kGc, "gc", "Free space: delete old jobs, and what no job needs",
                       "twinrun gc --keep 90d --dry-run\ntwinrun gc --keep 90d");
    AddKeep(gc, "Delete the jobs that ended longer ago than this (the server's --keep, or none)");
    gc.add_flag("--dry-run", line_.dry_run, "Only say what would go");
    AddJson(gc, "Print the result as JSON");

    Add(Command::kBackup, "backup", "Copy all that TWINRUN_HOME holds, even while a server uses it",
        "twinrun backup /backups/twinrun-monday")
        .add_option("FOLDER", line_.path, "A new folder")
        ->required()
        ->type_name("");
  }

  void AddSaving(CLI::App& app) {
    app.add_option("-o,--output", line_.output, "Save it, as .html, .md, .csv, .json or .txt")
        ->type_name("FILE");
    app.add_option("--format", line_.format, "html, markdown, csv, json or text")
        ->type_name("FORMAT")
        ->excludes("--json");
    choices_[app.get_option("--format")] = {"html", "markdown", "csv", "json", "text"};
  }

  void AddEvidence() {
    CLI::App& out = AddJob(
        Add(Command::kExport, "export", "Write a job's signed evidence, for a third party",
            "twinrun export 7 -o evidence.zip\ntwinrun export 7 -o evidence --pdf --source"));
    out.add_option("-o,--output", line_.output, "A new folder, or a .zip (twinrun-JOB.zip)")
        ->type_name("PATH");
    out.add_flag("--pdf", line_.pdf, "Add the report as a PDF. It takes Chromium");
    out.add_flag("--source", line_.with_source, "Add the job's files");
    out.add_flag("--logs", line_.with_logs, "Add what its runs printed");
    out.add_flag("--reproducers", line_.with_reproducers,
                 "Add its reproducers, which hold training data");

    CLI::App& sign =
        Add(Command::kSign, "sign", "Add a person's dated sign-off to an export",
            "twinrun sign evidence.zip --key my.key --name 'YOUR NAME' --meaning approved");
    CLI::App& verify =
        Add(Command::kVerify, "verify", "Check an export, and work its verdict out again",
            "twinrun verify evidence.zip --key service.pub\ntwinrun verify evidence.zip --weights "
            "model.safetensors");
    for (CLI::App* app : {&sign, &verify})
      app->add_option("PATH", line_.path, "The export")->required()->type_name("");
    sign.add_option("--key", line_.keys, "Your private key, from `twinrun key create`")
        ->type_name("FILE")
        ->allow_extra_args(false);
    sign.add_option("--name", line_.signer, "Your full name")->type_name("TEXT");
    sign.add_option("--meaning", line_.meaning,
                    "What your signature means, such as reviewed or approved")
        ->type_name("TEXT");
    sign.add_flag("--record", line_.record_only,
                  "Only enter its sign-offs, made elsewhere, in the audit log")
        ->excludes("--key");
    verify
        .add_option("--key", line_.keys, "Public keys that you trust. One of them must have signed")
        ->type_name("FILE")
        ->allow_extra_args(false);
    verify
        .add_option("--weights", line_.weights,
                    "From torch.save or safetensors: are these the audited weights?")
        ->type_name("PATH")
        ->allow_extra_args(false);
    AddJson(verify, "Print the result as JSON");

    CLI::App& key =
        Add(Command::kKey, "key", "Show or rotate the key that signs exports, or create your own",
            "twinrun key show > service.pub\ntwinrun key rotate\ntwinrun key create my.key");
    Restrict(key.add_option("ACTION", line_.action, "show, rotate or create")->type_name(""),
             {"show", "rotate", "create"});
    key.add_option("FILE", line_.path, "For a new key of your own")->type_name("");
    AddJson(key, "Print the service's keys as JSON");
  }

  void AddCompareHistoryAndSend() {
    CLI::App& compare = Add(Command::kCompare, "compare",
                            "Find where two stored runs part, and what they were given differently",
                            "twinrun compare 7 12\ntwinrun compare 7/base-seed-0 7/fast-seed-0");
    compare.add_option("RUN", line_.runs, "Two of JOB/RUN, or JOB for its first run")
        ->expected(2)
        ->required()
        ->type_name("");
    AddJson(compare, "Print the report as JSON");
    AddSaving(compare);
    AddJson(AddJob(Add(Command::kHistory, "history",
                       "Show when a job's bits changed, and with which stack, code or data",
                       "twinrun history\ntwinrun history 7")),
            "Print it as JSON");
    CLI::App& send =
        AddJob(Add(Command::kSend, "send", "Send a job's runs to an experiment tracker",
                   "twinrun send 7 --to mlflow\ntwinrun send --to tensorboard --at runs"));
    Restrict(send.add_option("--to", line_.tracker, "comet, mlflow or tensorboard")
                 ->type_name("TRACKER"),
             {"comet", "mlflow", "tensorboard"});
    send.add_option(
            "--at", line_.tracker_destination,
            "MLflow's tracking URI, TensorBoard's folder (runs), or a folder for Comet offline")
        ->type_name("PLACE");
    send.add_option("--project", line_.project, "The project or experiment there (twinrun)")
        ->type_name("NAME");
    AddPython(send, "the tracker");
  }
};

}  // namespace

CommandTree::CommandTree() { Builder(*this).AddAll(); }

}  // namespace twinrun
