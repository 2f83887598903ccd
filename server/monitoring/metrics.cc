#include "server/monitoring/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "platform/enum_word.h"
#include "platform/proto_time.h"
#include "platform/version.h"
#include "server/monitoring/job_events.h"

namespace twinrun {

namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;
using prometheus::Registry;
using Buckets = Histogram::BucketBoundaries;

const Buckets kLatencies = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15};
const Buckets kWaits = {1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600};
const Buckets kShares = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5};

Family<Counter>& Counters(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name("twinrun_" + name).Help(help).Register(registry);
}

Family<Histogram>& Histograms(Registry& registry, const std::string& name,
                              const std::string& help) {
  return prometheus::BuildHistogram().Name("twinrun_" + name).Help(help).Register(registry);
}

// Returns the words for an enum's values, except the unspecified one.
std::vector<std::string> Words(const google::protobuf::EnumDescriptor* type) {
  std::vector<std::string> words;
  for (int i = 1; i < type->value_count(); ++i) words.push_back(EnumWord(*type->value(i)));
  return words;
}

// A caller can request any path, so unknown methods share one label to bound the number of series.
std::string KnownMethod(std::string_view path) {
  const auto* method = google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
      absl::StrReplaceAll(absl::StripPrefix(path, "/"), {{"/", "."}}));
  return method == nullptr ? "other" : std::string(method->name());
}

std::vector<prometheus::MetricFamily> Measure(const Metrics::Present& present) {
  Registry registry;
  const auto gauge = [&](const std::string& name, const std::string& help, auto value,
                         const prometheus::Labels& labels = {}) {
    prometheus::BuildGauge()
        .Name("twinrun_" + name)
        .Help(help)
        .Register(registry)
        .Add(labels)
        .Set(static_cast<double>(value));
  };
  const Queue::Totals& queue = present.totals.queue;
  int64_t busy = 0;
  int64_t free = 0;
  for (const Scheduler::Worker& worker : present.workers) {
    busy += worker.load.runs;
    free += std::max(worker.request.slots() - worker.load.runs, 0);
  }
  gauge("build_info", "Always 1.", 1, {{"version", kVersion}});
  gauge("suspect_devices", "GPUs and machines that gave other bits than their like.",
        present.suspect_devices);
  gauge("open_jobs", "Jobs that have not ended.", present.totals.open_jobs);
  gauge("queued_runs", "Runs that wait for a worker.", queue.runs);
  gauge("unservable_jobs", "Jobs with queued runs that no standing worker could take.",
        queue.unservable);
  gauge("queue_oldest_seconds", "How long the oldest queued run has waited.",
        std::max(absl::ToDoubleSeconds(present.now - queue.oldest), 0.0));
  gauge("workers", "Workers that are connected.", present.workers.size());
  for (const auto& [state, count] : {std::pair("busy", busy), std::pair("free", free)})
    gauge("slots", "The workers' slots.", count, {{"state", state}});
  gauge("disk_free_bytes", "Free space on the disk of the server's home.", present.free_bytes);
  Counters(registry, "log_lines_dropped_total", "Lines that the log's reader had no room for.")
      .Add({})
      .Increment(static_cast<double>(present.dropped_lines));
  return registry.Collect();
}

}  // namespace

struct Metrics::Families {
  Registry registry;
  Family<Counter>& submitted = Counters(registry, "jobs_submitted_total", "Jobs that were queued.");
  Family<Counter>& ended = Counters(registry, "jobs_ended_total", "Jobs that have ended.");
  Family<Counter>& divergences =
      Counters(registry, "divergences_total", "DIVERGED verdicts, by what differed first.");
  Counter& lost =
      Counters(registry, "lost_leases_total", "Attempts that a worker lost or gave back.").Add({});
  Counter& steps = Counters(registry, "steps_total", "Training steps taken in.").Add({});
  Counter& received =
      Counters(registry, "received_bytes_total", "Traces and logs taken in.").Add({});
  Histogram& waits =
      Histograms(registry, "queue_wait_seconds", "From a run's queueing to its start.")
          .Add({}, kWaits);
  Histogram& overhead =
      Histograms(registry, "recorder_overhead_ratio", "The recorder's share of a run's time.")
          .Add({}, kShares);
  Family<Counter>& calls = Counters(registry, "rpcs_total", "gRPC calls that have ended.");
  Family<Histogram>& call_times =
      Histograms(registry, "rpc_duration_seconds", "The time of a gRPC call.");
  Family<Histogram>& transactions =
      Histograms(registry, "store_duration_seconds", "A transaction's time, with its wait.");
  Histogram& reads = transactions.Add({{"kind", "read"}}, kLatencies);
  Histogram& writes = transactions.Add({{"kind", "write"}}, kLatencies);
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {
  // Each series starts at 0, since Prometheus sees no increase in one that first appears with a 1.
  for (const std::string& audit : Words(v1::AuditKind_descriptor())) {
    families_->submitted.Add({{"audit", audit}});
    for (const std::string& verdict : Words(v1::Verdict_descriptor()))
      families_->ended.Add({{"audit", audit}, {"verdict", verdict}});
  }
  for (const std::string& component : Words(v1::Component_descriptor()))
    families_->divergences.Add({{"component", component}});
}

Metrics::~Metrics() = default;

void Metrics::Note(const JobChange& change) {
  Families& all = *families_;
  for (const JobEvent& event : EventsOf(change)) {
    if (event.kind == JobEvent::kSubmitted) {
      all.submitted.Add({{"audit", EnumWord(change.after.spec().audit())}}).Increment();
    } else if (event.kind == JobEvent::kRunStarted && event.run->has_queue_time()) {
      all.waits.Observe(absl::ToDoubleSeconds(FromProto(event.run->start_time()) -
                                              FromProto(event.run->queue_time())));
    } else if (event.kind == JobEvent::kSteps) {
      all.steps.Increment(static_cast<double>(event.run->steps() - event.was->steps()));
    } else if (event.kind == JobEvent::kRunLost) {
      all.lost.Increment();
    } else if (event.kind == JobEvent::kEnded && change.report != nullptr) {
      const v1::Report& report = *change.report;
      all.ended
          .Add({{"audit", EnumWord(change.after.spec().audit())},
                {"verdict", EnumWord(report.verdict())}})
          .Increment();
      if (report.verdict() == v1::DIVERGED)
        all.divergences.Add({{"component", EnumWord(report.divergence().component())}}).Increment();
      for (const v1::RunSummary& run : report.runs()) {
        if (run.steps() > 0 && run.seconds() > 0)
          all.overhead.Observe(run.recorder_seconds() / run.seconds());
      }
    }
  }
}

void Metrics::NoteCall(std::string_view path, absl::StatusCode code, absl::Duration time) {
  const std::string method = KnownMethod(path);
  families_->calls.Add({{"method", method}, {"code", absl::StatusCodeToString(code)}}).Increment();
  families_->call_times.Add({{"method", method}}, kLatencies).Observe(absl::ToDoubleSeconds(time));
}

void Metrics::NoteTransaction(std::string_view kind, absl::Duration time) {
  (kind == "read" ? families_->reads : families_->writes).Observe(absl::ToDoubleSeconds(time));
}

void Metrics::NoteReceived(int64_t bytes) {
  families_->received.Increment(static_cast<double>(bytes));
}

std::string Metrics::Scrape(const Present& present) {
  const prometheus::TextSerializer text;
  return text.Serialize(Measure(present)) + text.Serialize(families_->registry.Collect());
}

}  // namespace twinrun
