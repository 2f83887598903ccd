// One process's side of the contract with its worker, which twinrun/v1/probe.proto describes.
//
// The Python probe and the LibTorch API both use it through the C ABI, and share its logic: it
// reads the plan, follows the order to stop, completes and sends notes, and checks the profile.

#ifndef RECORDER_SESSION_SESSION_H_
#define RECORDER_SESSION_SESSION_H_

#include <atomic>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "nlohmann/json.hpp"

namespace twinrun::session {

// Returns one line of JSON, with replacement characters for text that is not UTF-8.
std::string Printed(const nlohmann::json& value);

// Thread-safe, and usable in a forked child. Methods throw std::system_error if a file cannot be
// used, and nlohmann's exceptions for JSON that is not what the contract describes.
class Session {
 public:
  explicit Session(std::string folder);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // twinrun_recorder.h describes these, as the functions twinrun_session_*.
  const std::string& config() const { return config_; }
  int64_t Plan(const char* path, const char* word) const;
  uint32_t Seed() const;
  bool MustStop(int64_t steps) const;
  std::string NewPath(std::string_view suffix);
  void Send(nlohmann::json note);

 private:
  void CheckProfile(const nlohmann::json& settings);
  int64_t StopStep() const;

  const std::string folder_;
  std::string config_;
  nlohmann::json plan_;
  std::string host_suffix_;
  // The worker changes the file behind this mapping while the run goes on.
  const volatile int64_t* stop_after_ = nullptr;
  // A mapping does not follow a write from another host, so there the file is read now and then.
  mutable std::atomic<int64_t> stop_as_read_ = 0;
  mutable std::atomic<int64_t> next_read_ns_ = 0;
  // In a record, the step that the preloaded library gives to the files that are written.
  std::atomic<int64_t>* step_ = nullptr;
  int files_ = 0;
  std::set<std::string> observed_;
};

}  // namespace twinrun::session

#endif  // RECORDER_SESSION_SESSION_H_
