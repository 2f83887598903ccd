#include "recorder/libtorch/journal.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "recorder/libtorch/session.h"

namespace twinrun::libtorch {
namespace {

constexpr size_t kMaxSize = size_t{128} << 20;

void AddValues(const std::string& list, const std::vector<Journal::Value>& values, Message& line) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Journal::Value& value = values[i];
    const std::string path = list + std::to_string(i);
    line.Add(path + "/kind", static_cast<int>(value.kind)).Add(path + "/name", value.name);
    line.Add(path + "/digest", value.digest).Add(path + "/type", value.type);
    line.Add(path + "/storage", static_cast<int64_t>(value.storage))
        .Add(path + "/component", value.component);
    if (value.whole) line.AddTrue(path + "/whole");
  }
}

}  // namespace

Journal::Journal() : file_(NewPath(".journal")) {
  file_ << Message().Add("/version", 1).Json() << '\n'
        << Message().Add("/lane/key", StreamKey()).Add("/lane/rank", std::max(Rank(), 0)).Json()
        << '\n';
}

void Journal::Write(const Event& event) {
  Message line;
  line.Add("/site/kind", static_cast<int>(event.kind)).Add("/site/name", event.name);
  const std::string site = line.Add("/site/backward_node", event.backward_node).Json() + "\n";
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  const std::scoped_lock lock(mutex_);
  const auto [number, is_new] = sites_.try_emplace(site, sites_.size());
  line = {};
  line.Add("/event/site", number->second)
      .Add("/event/step", event.step)
      .Add("/event/time_ns", now.count());
  AddValues("/event/inputs/", event.inputs, line);
  AddValues("/event/outputs/", event.outputs, line);
  const std::string lines = (is_new ? site : "") + line.Json() + "\n";
  size_ += lines.size();
  if (size_ > kMaxSize) throw std::runtime_error("the journal has reached its limit of 128 MiB");
  file_ << lines;
  if (event.kind == SiteKind::kRecord) file_.flush();
  if (!file_) throw std::runtime_error("the journal cannot be written");
}

}  // namespace twinrun::libtorch
