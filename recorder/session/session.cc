#include "recorder/session/session.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <mutex>
#include <system_error>

#include "recorder/session/contract.h"
#include "recorder/session/libraries.h"

namespace twinrun::session {
namespace {

using nlohmann::json;

constexpr size_t kLongestText = 2000;

// A fork waits for this lock, so that a child never inherits it locked by another thread.
std::mutex session_mutex;
const int kForkHandlers = pthread_atfork(
    [] { session_mutex.lock(); }, [] { session_mutex.unlock(); }, [] { session_mutex.unlock(); });

void Require(bool holds, int error) {
  if (!holds) throw std::system_error(error, std::generic_category());
}

// The note goes in one write, so that the notes of different processes never mix.
void Append(const std::string& path, const std::string& line) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  Require(file >= 0, errno);
  const ssize_t written = write(file, line.data(), line.size());
  const int error = written < 0 ? errno : ENOSPC;
  close(file);
  Require(written == std::ssize(line), error);
}

}  // namespace

std::string Printed(const json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

Session::Session(std::string folder) : folder_(std::move(folder)) {
  std::ifstream file(folder_ + "/" + kConfigFile);
  Require(file.is_open(), errno);
  config_.assign(std::istreambuf_iterator<char>(file), {});
  const json config = json::parse(config_);
  Require(config.value("version", 0) == kVersion, EPROTO);
  plan_ = config.at("plan");
  // Nothing stops a record. A mapped file could kill its process, if twinrun's disk failed.
  if (plan_.contains("part")) {
    step_ = static_cast<std::atomic<int64_t>*>(dlsym(RTLD_DEFAULT, kStepSymbol));
    return;
  }
  const int stop = open((folder_ + "/" + kStopFile).c_str(), O_RDONLY | O_CLOEXEC);
  Require(stop >= 0, errno);
  void* mapped = mmap(nullptr, sizeof(int64_t), PROT_READ, MAP_SHARED, stop, 0);
  close(stop);
  Require(mapped != MAP_FAILED, ENOMEM);
  stop_after_ = static_cast<const int64_t*>(mapped);
}

Session::~Session() {
  if (stop_after_ != nullptr) munmap(const_cast<int64_t*>(stop_after_), sizeof(int64_t));
}

int64_t Session::Plan(const char* path, const char* word) const {
  const json::json_pointer pointer(path);
  if (!plan_.contains(pointer)) return 0;
  const json& value = plan_.at(pointer);
  if (word != nullptr) {
    const json leaves = value.flatten();
    return std::find(leaves.begin(), leaves.end(), word) != leaves.end();
  }
  // Protobuf writes a 64-bit number as text.
  if (value.is_string()) return std::stoll(value.get<std::string>());
  return value.is_number() ? value.get<int64_t>() : value != false;
}

uint32_t Session::Seed() const {
  const char* rank = std::getenv("RANK");
  return Plan("/seed", nullptr) +
         (rank == nullptr ? 0 : std::max(std::strtoll(rank, nullptr, 10), 0LL));
}

bool Session::MustStop(int64_t steps) const {
  if (step_ != nullptr) *step_ = steps;
  const int64_t last = stop_after_ == nullptr ? 0 : *stop_after_;
  return last > 0 && steps >= last;
}

std::string Session::NewPath(std::string_view suffix) {
  // The time is in the name because process ids are reused, and exec keeps the same one.
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  const std::scoped_lock lock(session_mutex);
  char name[64];
  std::snprintf(name, sizeof name, "/%020lld-%d-%d", static_cast<long long>(now.count()), getpid(),
                ++files_);
  return (folder_ + name).append(suffix);
}

void Session::Send(json note) {
  note["pid"] = getpid();
  if (note.contains("hello")) note["hello"]["version"] = kVersion;
  const json settings = note.value("/fingerprint/settings"_json_pointer, json());
  if (!settings.is_null()) note["fingerprint"]["software"]["libraries"] = NumericLibraries();
  const bool is_observation = note.contains("observation");
  if (is_observation) {
    for (json& field : note["observation"]) {
      if (field.is_string()) field = field.get<std::string>().substr(0, kLongestText);
    }
  }
  const std::string line = Printed(note) + "\n";
  if (const std::scoped_lock lock(session_mutex); is_observation && !observed_.insert(line).second)
    return;
  Append(folder_ + "/" + kNotesFile, line);
  if (!settings.is_null() && note.value("role", "") != "ROLE_HELPER") CheckProfile(settings);
}

void Session::CheckProfile(const json& settings) {
  const auto is = [&](const char* name, const char* value) {
    return settings.value(name, "") == value;
  };
  const bool warns = is("deterministic_algorithms.warn_only", "True") && !Plan("/lenient", nullptr);
  for (const auto& [setting, undone] :
       {std::pair("SETTING_DETERMINISTIC_ALGORITHMS",
                  is("deterministic_algorithms", "False") || warns ||
                      (is("tensorflow.op_determinism", "False") && !Plan("/lenient", nullptr)) ||
                      is("jax.deterministic_ops", "False")),
        {"SETTING_CUDNN", is("cudnn.deterministic", "False") || is("cudnn.benchmark", "True")}}) {
    if (undone && Plan("/settings", setting))
      Send({{"observation", {{"kind", "KIND_SETTING_UNDONE"}, {"setting", setting}}}});
  }
}

}  // namespace twinrun::session
