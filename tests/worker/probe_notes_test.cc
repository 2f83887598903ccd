#include "worker/probe/probe_notes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using testing::ElementsAre;
using v1::Observation;

v1::RunOutcome OutcomeOf(const std::string& notes) {
  const fs::path folder = testonly::NewFolder();
  EXPECT_TRUE(WriteFile(folder / "notes", notes).ok());
  v1::RunOutcome outcome;
  ProbeNotes reader(folder, "/run", outcome);
  reader.Read();
  reader.Conclude();
  return outcome;
}

std::vector<Observation::Kind> Kinds(const v1::RunOutcome& outcome) {
  std::vector<Observation::Kind> kinds;
  for (const Observation& seen : outcome.observations()) kinds.push_back(seen.kind());
  return kinds;
}

TEST(ProbeNotes, TheRunsProbeIsThatOfTheProcessWhichTrains) {
  const v1::RunOutcome outcome = OutcomeOf(
      R"({"pid":1,"hello":{"version":2,"probe":{"language":"LANGUAGE_PYTHON"}}}
{"pid":1,"fingerprint":{},"role":"ROLE_HELPER"}
{"pid":2,"hello":{"version":2,"probe":{"language":"LANGUAGE_CPP","frameworks":["torch"]},"world_size":2}}
{"pid":2,"fingerprint":{}}
)");
  EXPECT_EQ(outcome.probe().language(), v1::Probe::LANGUAGE_CPP);
  EXPECT_THAT(Kinds(outcome),
              ElementsAre(Observation::KIND_ATTACHED, Observation::KIND_TORCH_IMPORTED,
                          Observation::KIND_RANK));
}

TEST(ProbeNotes, AProgramOfTheFirstVersionIsUnderstoodAndItsFailureCounts) {
  const v1::RunOutcome outcome = OutcomeOf(
      R"({"pid":2,"observation":{"kind":"KIND_ATTACHED","subject":"libtorch","detail":""}}
{"pid":2,"fingerprint":{"software":{"torch":"2.13.0"}}}
{"pid":2,"wait_status":256}
)");
  EXPECT_EQ(outcome.probe().language(), v1::Probe::LANGUAGE_CPP);
  EXPECT_THAT(Kinds(outcome),
              ElementsAre(Observation::KIND_ATTACHED, Observation::KIND_TORCH_IMPORTED,
                          Observation::KIND_PROCESS_FAILED));
}

TEST(ProbeNotes, AHelloOfAnUnknownVersionIsAFault) {
  EXPECT_THAT(Kinds(OutcomeOf("{\"pid\":1,\"hello\":{\"version\":3}}\n")),
              ElementsAre(Observation::KIND_RECORDER_FAULT));
}

}  // namespace
}  // namespace twinrun
