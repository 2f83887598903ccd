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
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  Require(file >= 0, errno);
  const ssize_t written = write(file, line.data(), line.size());
  const int error = written < 0 ? errno : ENOSPC;
  close(file);
  Require(written == std::ssize(line), error);
}

// Returns -1 unless the variable holds a number from 0.
int64_t NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr || *text == '\0' ? -1 : std::max(std::strtoll(text, nullptr, 10), -1LL);
}

int64_t Nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void AddPlace(json& hello) {
  const int64_t node = NumberIn(kNodeVariable);
  if (node < 0) return;
  utsname system = {};
  uname(&system);
  const char* slurms = NumberIn(kTaskVariable) < 0 ? nullptr : std::getenv("SLURMD_NODENAME");
  hello["node"] = node;
  hello["host"] = slurms != nullptr ? slurms : system.nodename;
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
  host_suffix_ = HostSuffix(config.value("host", "")).data();
  // Nothing stops a record. A mapped file could kill its process, if twinrun's disk failed.
  if (plan_.contains("part")) {
    step_ = static_cast<std::atomic<int64_t>*>(dlsym(RTLD_DEFAULT, kStepSymbol));
    return;
  }
  if (!host_suffix_.empty()) return;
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
  const int64_t seed = Plan("/seed", nullptr);
  if (const int64_t rank = NumberIn("RANK"); rank >= 0) return seed + rank;
  // Lightning's launcher and srun set no RANK. Any number will do that no other rank has.
  constexpr int64_t kMostLocalRanks = 1024;
  const int64_t task = NumberIn(kTaskVariable);
  return seed + kMostLocalRanks * std::max<int64_t>(task >= 0 ? task : NumberIn(kNodeVariable), 0) +
         std::max<int64_t>(NumberIn("LOCAL_RANK"), 0);
}

int64_t Session::StopStep() const {
  constexpr int64_t kReadIntervalNs = 200'000'000;
  if (stop_after_ != nullptr) return *stop_after_;
  if (host_suffix_.empty() || plan_.contains("part") || Nanoseconds() < next_read_ns_)
    return stop_as_read_;
  next_read_ns_ = Nanoseconds() + kReadIntervalNs;
  std::ifstream file(folder_ + "/" + kStopFile, std::ios::binary);
  if (int64_t step = 0; file.read(reinterpret_cast<char*>(&step), sizeof step))
    stop_as_read_ = step;
  return stop_as_read_;
}

bool Session::MustStop(int64_t steps) const {
  if (step_ != nullptr) *step_ = steps;
  const int64_t last = StopStep();
  return last > 0 && steps >= last;
}

std::string Session::NewPath(std::string_view suffix) {
  const std::scoped_lock lock(session_mutex);
  // The time is in the name because process ids are reused, and exec keeps the same one.
  char name[64];
  std::snprintf(name, sizeof name, "/%020lld-%d-%d", static_cast<long long>(Nanoseconds()),
                getpid(), ++files_);
  return (folder_ + name + (host_suffix_.empty() ? "" : "-" + host_suffix_.substr(1)))
      .append(suffix);
}

void Session::Send(json note) {
  note["pid"] = getpid();
  if (note.contains("hello")) {
    note["hello"]["version"] = kVersion;
    AddPlace(note["hello"]);
  }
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
  Append(folder_ + "/" + kNotesFile + host_suffix_, line);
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
