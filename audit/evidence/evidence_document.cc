#include "audit/evidence/evidence_document.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/report/sections/findings.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

std::string Question(const v1::JobSpec& spec) {
  if (!spec.baseline().empty())
    return "Does one run of the command give the bits that a stored baseline holds?";
  switch (spec.audit()) {
    case v1::AUDIT_KIND_RESUME:
      return "Does a run that is killed and started again from its checkpoint give the same bits "
             "as one that is left alone?";
    case v1::AUDIT_KIND_SEEDS:
      return "How much does the result vary from seed to seed, and is a variant's difference "
             "larger than that?";
    case v1::AUDIT_KIND_RECORD:
      return "Which files did this run write, from which code and data, and do its steps give the "
             "same bits when they are run again?";
    case v1::AUDIT_KIND_DIFF:
      return "Do two commands give the same bits, and if not, do they differ by more than "
             "rounding?";
    case v1::AUDIT_KIND_DIAGNOSE:
      return "Which settings does the command need in order to give the same bits twice, and what "
             "else changes its bits?";
    default:
      return StrCat("Do ", spec.runs(), " runs of the same command give the same bits?");
  }
}

std::string Method(const v1::Job& job, const v1::Report& report) {
  const v1::JobSpec& spec = job.spec();
  if (report.has_diff()) {
    return "Each command runs from its own copy of the stored code, and digests of their values "
           "are "
           "compared exactly. If those differ, each runs again with every operator also computed "
           "in "
           "float64. Sums over the gradients, weights and outputs in float64 are then compared, "
           "against the rounding error that was measured for each.";
  }
  if (report.has_record()) {
    return "The command ran once, in place. Each step's loss and digests of its inputs were "
           "recorded, and at least at every 16th step those of the gradients, weights and "
           "optimizer state. Each file that it read or wrote got a SHA-256. A recheck runs windows "
           "of steps again from the stored code, and compares them exactly, with no tolerance.";
  }
  return StrCat(
      "Each run starts from its own copy of the stored code. Other files that it reads get "
      "a digest. The loss, and digests of the "
      "inputs, gradients, weights and optimizer state, are recorded ",
      spec.level() == v1::LEVEL_LIGHT ? "(the last three at every 16th step and at the end)"
                                      : "at every step",
      " and compared exactly, with no tolerance. ",
      !job.runs().empty() && job.runs(0).plan().record_results()
          ? "So are its evaluation and the files that it writes, times aside. "
          : "",
      job.runs().empty() || job.runs(0).plan().settings().empty()
          ? "The script runs with its own settings."
          : "twinrun enforces seeds and deterministic settings.",
      spec.steps() > 0 ? StrCat(" Runs are stopped after ", Counted(spec.steps(), "step"), ".")
                       : "",
      report.has_seeds() ? " Variants are paired by seed and compared with two-sided tests "
                           "at 5%, with Holm's correction."
                         : "");
}

void AddSubject(const v1::Job& job, const v1::Report& report, Outline& page) {
  page.Row("question", Question(job.spec()));
  page.Row("method", Method(job, report));
  if (report.runs().empty()) return;
  const v1::Fingerprint& fingerprint = report.runs(0).fingerprint();
  page.Block("code SHA-256", fingerprint.code_sha256());
  for (const auto& [path, sha256] : std::map<std::string, std::string>(
           fingerprint.data_sha256().begin(), fingerprint.data_sha256().end())) {
    const auto gap = fingerprint.unreadable().find("data." + path);
    page.Block("data SHA-256",
               StrCat(sha256, "  ", path,
                      gap == fingerprint.unreadable().end() ? "" : " (" + gap->second + ")"));
  }
  const v1::Machine& machine = fingerprint.machine();
  if (!machine.id().empty())
    page.Row("machine", StrCat(machine.cpu_model(), ", ", Counted(machine.cores(), "core"),
                               ", Linux ", machine.kernel()));
  for (const v1::Gpu& gpu : fingerprint.software().gpus())
    page.Row("GPU", StrCat(gpu.name(), ", driver ", machine.gpu_driver()));
  const v1::Software& software = fingerprint.software();
  std::vector<std::string> versions;
  for (const auto& [name, version] : {std::pair("torch", software.torch()),
                                      {"TensorFlow", software.tensorflow()},
                                      {"JAX", software.jax()},
                                      {"XLA", software.xla()},
                                      {"Keras", software.keras()},
                                      {"Python", software.python()},
                                      {"CUDA", software.cuda()},
                                      {"cuDNN", software.cudnn()},
                                      {"NCCL", software.nccl()},
                                      {"twinrun", fingerprint.twinrun()}}) {
    if (!version.empty()) versions.push_back(StrCat(name, " ", version));
  }
  page.Row("software", absl::StrJoin(versions, ", "));
  double seconds = 0;
  for (const v1::Run& run : job.runs()) seconds += run.outcome().seconds();
  page.Row("compute",
           StrCat(Counted(job.runs_size(), "run"), ", ", ShortDuration(seconds), " in all"));
}

void AddPeople(const v1::LogExcerpt& log, const std::string& key_id, Outline& page) {
  Grid grid = {{"entry", "time", "who", "action"}};
  for (const v1::LinkedEntry& linked : log.entries()) {
    const v1::AuditLogEntry& entry = linked.entry();
    grid.rows.push_back(
        {{StrCat(entry.number())}, {entry.time()}, {entry.who()}, {entry.action()}});
  }
  page.Add(std::move(grid));
  page.Block("log's head", log.entries().rbegin()->entry().sha256());
  page.Block("service's key", key_id);
  page.Row("sign-offs",
           "People sign after this page is made. Their names, dates and meanings are in the "
           "export's folder sign-offs, if it has one.");
  page.Row(
      "to check",
      "Run twinrun verify on the export, with --key and a public key that you got from its owner.");
}

void AddLimits(const v1::Report& report, Outline& page) {
  if (report.has_record()) {
    page.Row("not all steps",
             "Only the windows that are listed were run again, and a sample can miss a single bad "
             "one. Whoever chose a recheck's seed may have tried others first, so give your own.");
    page.Row("not the origin",
             "The record starts from the files that the run found. It says nothing of how those "
             "were made, nor of data that came over the network.");
  }
  page.Row("not for ever",
           "Runs that matched here may differ on other hardware, with other libraries or settings, "
           "or in steps that were not run. A rare race can go unseen in a few runs.");
  page.Row("not quality",
           "A match says nothing of whether the model is accurate, fair, safe or fit for a "
           "purpose, or of whether its data was lawful to use.");
  page.Row("not honesty",
           "The runs recorded themselves, on machines that their operator controls. The digests "
           "detect accidents, not forgery. The signature shows who vouches for these files, and "
           "that they have not changed since.");
  page.Row("not the history",
           "The operator could rewrite the whole audit log. Only someone who kept an earlier head, "
           "such as this export's, would see that.");
}

void AddRules(Outline& page) {
  page.Add(
      Paragraph{"This export may serve as evidence for the provisions below. None of them asks for "
                "equal bits, and nothing here shows that a system complies with any of them."});
  page.Table(
      {{"provision", "its subject", "evidence in this export"},
       {"AI Act, Annex IV 1(c)", "Versions of the software",
        "Each run's fingerprint.json, and the digests of the code in digests.json"},
       {"AI Act, Annex IV 2(c)", "The compute used in development and testing",
        "The hardware and the time of each run, in job.json. It covers this audit's runs alone"},
       {"AI Act, Annex IV 2(g)", "Test procedures, logs and reports, dated and signed",
        "spec.json, the traces, losses.csv and this report; the sign-offs, once those responsible "
        "have made them"},
       {"21 CFR 11.10(b)", "Complete copies, for people and for machines",
        "This page, report.json and the traces"},
       {"21 CFR 11.10(a), (c)", "Telling altered records, and protecting them",
        "The manifests and the signed statement, which cover every file"},
       {"21 CFR 11.10(e)", "A time-stamped trail of who did what",
        "audit-log.json, with the signed head of the log"},
       {"21 CFR 11.50", "A signature's name, time and meaning",
        "Each sign-off, with a readable copy beside it"}});
}

}  // namespace

Document EvidenceDocument(const v1::Job& job, const v1::Report& report,
                          const std::vector<LogTail>& logs, const v1::LogExcerpt& log,
                          const std::string& key_id) {
  Document document = ReportDocument(&job, report, logs);
  document.title = "Reproducibility audit · " + document.title;
  // Folded sections are not printed, so fold only the fingerprint, with its long list of packages.
  for (Section& section : document.sections)
    section.folded = section.title.starts_with("Fingerprint");
  AddSubject(job, report,
             document.sections.emplace_front("What was tested, how, and on what").body);
  AddPeople(log, key_id, document.Add("By whom"));
  AddLimits(report, document.Add("What a match does not prove"));
  AddRules(document.Add("The EU AI Act and 21 CFR Part 11"));
  return document;
}

}  // namespace twinrun
