// The program's session with its worker. It lives in the recorder, whose C ABI this wraps.

#ifndef RECORDER_LIBTORCH_SESSION_H_
#define RECORDER_LIBTORCH_SESSION_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/twinrun_recorder.h"

namespace twinrun::libtorch {

#define TWINRUN_RECORDER_FUNCTIONS(X)                                                              \
  X(gpu_check)                                                                                     \
  X(gpu_error)                                                                                     \
  X(json)                                                                                          \
  X(library_version)                                                                               \
  X(read)                                                                                          \
  X(reading_free)                                                                                  \
  X(reading_wait)                                                                                  \
  X(session_must_stop)                                                                             \
  X(session_new_path)                                                                              \
  X(session_open) X(session_plan) X(session_seed) X(session_send) X(share_threads) X(stream_close) \
      X(stream_define) X(stream_open) X(stream_record)

// The worker's own copy of the library is loaded, so a program links nothing of twinrun's.
struct Recorder {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define TWINRUN_DECLARE(name) decltype(&twinrun_##name) name;
  TWINRUN_RECORDER_FUNCTIONS(TWINRUN_DECLARE)
#undef TWINRUN_DECLARE
  twinrun_session* session;
};

// Outside an audit this is false, and nothing else here may be called.
bool IsAudited();

// From here on, a function that can fail throws std::runtime_error.
const Recorder& recorder();
void Check(int error);

// The fields of a message, by paths such as "/observation/kind".
class Message {
 public:
  Message& Add(std::string path, std::string text);
  Message& Add(std::string path, int64_t number);
  Message& AddTrue(std::string path);
  std::string Json() const;
  // Sends it as a twinrun.v1.ProbeNote.
  void Send() const;

 private:
  struct Field {
    std::string path;
    std::string value;
    bool is_text;
  };
  std::vector<Field> fields_;
};

// As twinrun_session_plan and twinrun_session_new_path.
int64_t Plan(const char* path, const char* word = nullptr);
std::string NewPath(std::string_view suffix);

// Sends a twinrun.v1.Observation, whose kind lacks the prefix KIND_. It only prints a failure.
void Observe(const std::string& kind, const std::string& subject,
             const std::string& detail) noexcept;

// From the variable RANK, or -1.
int Rank();
// The program's name and rank, by which its stream is paired with its twin's.
std::string StreamKey();

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_SESSION_H_
