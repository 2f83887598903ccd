#include "recorder/libtorch/session.h"

#include <dlfcn.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "recorder/session/contract.h"

namespace twinrun::libtorch {
namespace {

void* Found(void* address) {
  if (address == nullptr) throw std::runtime_error(dlerror());
  return address;
}

Recorder Load() {
  const char* variable = std::getenv(session::kFolderVariable);
  const std::string folder = variable == nullptr ? "" : variable;
  void* library = Found(dlopen((folder + "/" + session::kRecorderLink).c_str(), RTLD_NOW));
  Recorder loaded = {};
#define TWINRUN_FIND(name) \
  loaded.name = reinterpret_cast<decltype(loaded.name)>(Found(dlsym(library, "twinrun_" #name)));
  TWINRUN_RECORDER_FUNCTIONS(TWINRUN_FIND)
  if (loaded.session_open(folder.c_str(), &loaded.session) != 0)
    throw std::runtime_error("cannot read the run's plan in " + folder);
  loaded.share_threads("libtorch_cpu.so");
  return loaded;
}

std::string Owned(char* text) {
  return std::unique_ptr<char, void (*)(void*)>(text, std::free).get();
}

}  // namespace

bool IsAudited() { return std::getenv(session::kFolderVariable) != nullptr; }

const Recorder& recorder() {
  // The session is never closed, since it is used as the process exits.
  static const Recorder kRecorder = Load();
  return kRecorder;
}

void Check(int error) {
  if (error == 0) return;
  const char* on_gpu = recorder().gpu_error();
  throw std::runtime_error(*on_gpu != '\0' ? on_gpu : std::strerror(error));
}

Message& Message::Add(std::string path, std::string text) {
  fields_.push_back({std::move(path), std::move(text), true});
  return *this;
}

Message& Message::Add(std::string path, int64_t number) {
  fields_.push_back({std::move(path), std::to_string(number), false});
  return *this;
}

Message& Message::AddTrue(std::string path) {
  fields_.push_back({std::move(path), "true", false});
  return *this;
}

std::string Message::Json() const {
  std::vector<twinrun_field> fields;
  fields.reserve(fields_.size());
  for (const Field& field : fields_)
    fields.push_back({field.path.c_str(), field.value.c_str(), field.is_text});
  char* text = nullptr;
  Check(recorder().json(fields.data(), fields.size(), &text));
  return Owned(text);
}

void Message::Send() const { Check(recorder().session_send(recorder().session, Json().c_str())); }

int64_t Plan(const char* path, const char* word) {
  int64_t value = 0;
  Check(recorder().session_plan(recorder().session, path, word, &value));
  return value;
}

std::string NewPath(std::string_view suffix) {
  char* path = nullptr;
  Check(recorder().session_new_path(recorder().session, std::string(suffix).c_str(), &path));
  return Owned(path);
}

void Observe(const std::string& kind, const std::string& subject,
             const std::string& detail) noexcept {
  try {
    Message()
        .Add("/observation/kind", "KIND_" + kind)
        .Add("/observation/subject", subject)
        .Add("/observation/detail", detail)
        .Send();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "twinrun: %s\n", error.what());
  }
}

int Rank() {
  int rank = -1;
  if (const char* text = std::getenv("RANK")) std::from_chars(text, text + std::strlen(text), rank);
  return rank < 0 ? -1 : rank;
}

std::string StreamKey() {
  return program_invocation_short_name + (Rank() < 0 ? "" : ", rank " + std::to_string(Rank()));
}

}  // namespace twinrun::libtorch
