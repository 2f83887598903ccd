// Writes a replay's journal, in the form of twinrun.v1.JournalLine. It has one lane.

#ifndef RECORDER_LIBTORCH_JOURNAL_H_
#define RECORDER_LIBTORCH_JOURNAL_H_

#include <cstdint>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace twinrun::libtorch {

// Thread-safe. Methods throw std::runtime_error.
class Journal {
 public:
  // These mirror twinrun.v1.JournalValue and JournalSite.
  enum class ValueKind { kPlain = 0, kTensor = 1, kGenerator = 5, kUnseeded = 6 };
  enum class SiteKind { kOperator = 1, kRecord = 9, kGap = 10 };
  struct Value {
    ValueKind kind;
    std::string name;
    std::string digest;
    std::string type = {};
    uintptr_t storage = 0;
    bool whole = false;
    int component = 0;
  };
  struct Event {
    SiteKind kind = SiteKind::kOperator;
    std::string name;
    std::string backward_node;
    int64_t step;
    std::vector<Value> inputs = {};
    std::vector<Value> outputs = {};
  };

  Journal();

  // An event of kind kRecord is flushed at once, since the process may be killed after it.
  void Write(const Event& event);

 private:
  std::mutex mutex_;
  std::ofstream file_;
  std::map<std::string, int64_t> sites_;
  size_t size_ = 0;
};

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_JOURNAL_H_
