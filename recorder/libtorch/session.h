// The program's session with its worker. It lives in the recorder, whose C ABI this wraps.

#ifndef RECORDER_LIBTORCH_SESSION_H_
#define RECORDER_LIBTORCH_SESSION_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/twinrun_recorder.h"

namespace twinrun::libtorch {

// clang-format off
#define TWINRUN_RECORDER_FUNCTIONS(X) \
  X(gpu_check) X(gpu_error) X(json) X(library_version) X(read) X(reading_free) X(reading_wait) \
  X(session_must_stop) X(session_new_path) X(session_open) X(session_plan) X(session_seed) \
  X(session_send) X(share_threads) X(stream_close) X(stream_define) X(stream_open) X(stream_record)
// clang-format on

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

// The functions below throw std::runtime_error when they fail.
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

// These wrap twinrun_session_plan and twinrun_session_new_path.
int64_t Plan(const char* path, const char* word = nullptr);
std::string NewPath(std::string_view suffix);

// Sends a twinrun.v1.Observation. `kind` omits the prefix KIND_. A failure is only printed.
void Observe(const std::string& kind, const std::string& subject,
             const std::string& detail) noexcept;

// Returns the value of the variable RANK, or -1 if it holds no rank.
int Rank();
// Returns the program's name and rank, which pair its stream with that of another run.
std::string StreamKey();

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_SESSION_H_
