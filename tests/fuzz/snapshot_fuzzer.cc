// Whatever a snapshot and its job hold, unpacking writes nothing outside the run's own folder.

#include <array>

#include "absl/log/check.h"
#include "platform/crypto/sha256.h"
#include "tests/fuzz/scratch.h"
#include "worker/workspace/run_folder.h"

namespace twinrun {
namespace {

constexpr int kMostEntries = 6;
constexpr int kMostParts = 3;

// Paths are made of a few names, so that they meet, and an absolute one starts at `outside`.
class Choices {
 public:
  Choices(std::string_view input, const fs::path& outside) : input_(input), outside_(outside) {}

  int Below(int bound) {
    if (input_.empty()) return 0;
    const auto byte = static_cast<uint8_t>(input_[0]);
    input_.remove_prefix(1);
    return byte % bound;
  }

  std::string Path() {
    static constexpr std::array<std::string_view, 7> kNames = {
        "a", "b", "..", ".", "outside", "a/", std::string_view("a\0b", 3)};
    std::string path = Below(5) == 4 ? outside_.string() + "/" : "";
    for (int parts = Below(kMostParts + 1); parts > 0; --parts)
      path.append(kNames[Below(kNames.size())]).append(parts > 1 ? "/" : "");
    return path;
  }

 private:
  std::string_view input_;
  fs::path outside_;
};

int64_t CountOutside(const fs::path& all, const fs::path& top) {
  int64_t count = 0;
  for (auto entry = fs::recursive_directory_iterator(all); entry != fs::end(entry); ++entry) {
    if (entry->path() == top) entry.disable_recursion_pending();
    ++count;
  }
  return count;
}

void TryToUnpack(std::string_view input) {
  // Deep enough for no chain of links to lead out of the scratch folder.
  fs::path deep = testonly::Scratch();
  for (int level = 0; level <= (kMostEntries + 2) * kMostParts; ++level) deep /= "d";
  const fs::path top = deep / "top";
  RemoveTree(top);
  for (const fs::path& folder : {top, deep / "outside/a"}) CHECK_OK(MakeFolders(folder));
  static const int64_t kBefore = CountOutside(testonly::Scratch(), top);

  Choices choices(input, deep / "outside");
  v1::Snapshot snapshot;
  for (int entries = choices.Below(kMostEntries + 1); entries > 0; --entries) {
    v1::SnapshotEntry& entry = *snapshot.add_entries();
    entry.set_kind(static_cast<v1::SnapshotEntry::Kind>(choices.Below(6)));
    entry.set_path(choices.Path());
    entry.set_link_target(choices.Path());
    for (int chunks = choices.Below(3); chunks > 0; --chunks)
      entry.add_chunks(Sha256Hex(choices.Below(8) == 7 ? "other" : "contents"));
  }
  v1::Job job;
  job.mutable_source()->set_origin(deep / "outside" / choices.Path());
  job.mutable_source()->set_subfolder(choices.Path());
  for (int data = choices.Below(3); data > 0; --data) job.mutable_spec()->add_data(choices.Path());
  if (choices.Below(2) == 1) job.mutable_spec()->add_allow_write(choices.Path());
  const Protection protection = choices.Below(2) == 0 ? Protection::kGuard : Protection::kView;
  const auto run = MakeRunFolder(
      protection, top, job, snapshot,
      [](const std::vector<std::string>&) { return std::vector<std::string>{"contents"}; });
  CHECK_EQ(CountOutside(testonly::Scratch(), top), kBefore);
  if (run.ok()) CHECK(IsWithin(fs::weakly_canonical(run->Own(run->folder)), top)) << run->folder;
}

}  // namespace
}  // namespace twinrun

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  twinrun::TryToUnpack({data, size});
  return 0;
}
