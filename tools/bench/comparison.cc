// Times the audit of two equal traces: comparison FOLDER STEPS. It prints JSON.

#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/verdict/repeat_audit.h"
#include "recorder/trace/trace_writer.h"

namespace twinrun {
namespace {

using trace::Component;

constexpr int kRepeats = 5;

// Each step has 30 tensors, a loss, three generators and the optimizer's settings.
void WriteTrace(const std::string& path, int64_t steps) {
  trace::Writer writer;
  CHECK_EQ(writer.Open(path, {.key = "train.py"}), 0);
  trace::Record record;
  const auto add = [&](int count, Component component, uint32_t flags) {
    for (int i = 0; i < count; ++i) {
      const trace::Slot slot = {
          component, flags, absl::StrCat("Net.layers.", i), "float32", {8, 8}};
      record.entries.push_back({writer.Define(slot), {}});
    }
  };
  add(1, Component::kInput, 0);
  add(1, Component::kLoss, trace::kSlotScalar);
  add(1, Component::kLearningRate, trace::kSlotCarried | trace::kSlotScalar);
  add(1, Component::kOptimizer, trace::kSlotCarried);
  add(3, Component::kRng, 0);
  add(10, Component::kGradient, 0);
  add(9, Component::kOptimizer, 0);
  add(10, Component::kParameter, 0);
  std::mt19937_64 random;
  for (; record.step <= steps; ++record.step) {
    for (trace::Entry& entry : record.entries) {
      const uint64_t words[] = {random() >> 2, random()};
      std::memcpy(entry.value.data(), words, sizeof words);
    }
    record.time_ns += 10'000'000;
    record.recorder_ns = 500'000;
    CHECK_EQ(writer.Append(record), 0);
  }
  record.step = steps;
  record.kind = trace::RecordKind::kClosing;
  CHECK_EQ(writer.Append(record), 0);
  CHECK_EQ(writer.Close(trace::EndReason::kFinished), 0);
}

void Measure(const std::filesystem::path& folder, int64_t steps) {
  v1::Job job;
  for (const char* name : {"twin-1", "twin-2"}) {
    WriteTrace(folder / name, steps);
    v1::Run& run = *job.add_runs();
    run.set_id(name);
    run.set_attempt(1);
    run.set_state(v1::Run::STATE_ENDED);
    run.mutable_outcome()->set_end(v1::RunOutcome::END_EXITED);
    run.mutable_outcome()->add_observations()->set_kind(v1::Observation::KIND_ATTACHED);
    run.mutable_outcome()->add_observations()->set_kind(v1::Observation::KIND_TORCH_IMPORTED);
  }
  AuditContext context;
  context.files = [&](const v1::Run& run, std::string_view) {
    return std::vector<std::string>{folder / run.id()};
  };
  std::vector<double> seconds;
  for (int i = 0; i < kRepeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const v1::Report report = RepeatAudit({}).Advance(job, context).report;
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    CHECK(report.verdict() == v1::IDENTICAL && report.steps_compared() == steps)
        << report.headline();
  }
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  std::printf(R"({"seconds": [%s], "megabytes": %f, "bytes": %ju})",
              absl::StrJoin(seconds, ", ").c_str(), usage.ru_maxrss * 1024 / 1e6,
              std::filesystem::file_size(folder / "twin-1"));
  for (const v1::Run& run : job.runs()) std::filesystem::remove(folder / run.id());
}

}  // namespace
}  // namespace twinrun

int main(int argc, char** argv) {
  CHECK_EQ(argc, 3) << "Usage: comparison FOLDER STEPS";
  twinrun::Measure(argv[1], std::stoll(argv[2]));
}
