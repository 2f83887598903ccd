// Puts the run's variables back into the environment of each program that starts, so that
// `PYTHONPATH=src python train.py` and `env -i` do not lose the probe.
//
// These functions run between vfork and exec, so they use the stack and never the heap.

#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <cstring>
#include <string_view>

#include "recorder/preload/hook.h"
#include "recorder/preload/own_gpus.h"
#include "recorder/preload/settings.h"

namespace twinrun::preload {
namespace {

// Returns the "NAME=" part of "NAME=VALUE".
std::string_view NameOf(std::string_view variable) {
  variable.remove_suffix(variable.size() - (variable.find('=') + 1));
  return variable;
}

// Returns the variable's index in the environment, or that of the final null if it is not set.
size_t Find(char* const* environment, std::string_view name) {
  size_t i = 0;
  while (environment[i] != nullptr && !std::string_view(environment[i]).starts_with(name)) ++i;
  return i;
}

bool StartsWithItem(std::string_view variable, std::string_view item) {
  return variable.starts_with(item) &&
         (variable.size() == item.size() || variable[item.size()] == ':');
}

template <typename Launch>
int WithRunVariables(char* const* given, Launch launch) {
  size_t count = 0;
  while (given != nullptr && given[count] != nullptr) ++count;
  size_t slots = count + 1;
  size_t text_size = 1;
  for (const Tag tag : {Tag::kDefault, Tag::kPrepend}) {
    AnySetting(tag, [&](std::string_view item) {
      ++slots;
      const size_t index = count == 0 ? 0 : Find(given, NameOf(item));
      if (tag == Tag::kPrepend && index < count) {
        text_size += item.size() + std::strlen(given[index]) + 2;
      }
      return false;
    });
  }
  auto** environment = static_cast<char**>(alloca(slots * sizeof(char*)));
  auto* text = static_cast<char*>(alloca(text_size));
  for (size_t i = 0; i < slots; ++i) environment[i] = i < count ? given[i] : nullptr;

  for (const Tag tag : {Tag::kDefault, Tag::kPrepend}) {
    AnySetting(tag, [&](std::string_view item) {
      const std::string_view name = NameOf(item);
      char*& variable = environment[Find(environment, name)];
      if (variable == nullptr || (tag == Tag::kPrepend && name == variable)) {
        variable = const_cast<char*>(item.data());
      } else if (tag == Tag::kPrepend && !StartsWithItem(variable, item)) {
        const char* list = variable + name.size();
        variable = text;
        text = static_cast<char*>(mempcpy(text, item.data(), item.size()));
        *text++ = ':';
        text = stpcpy(text, list) + 1;
      }
      return false;
    });
  }
  GpusText own_gpus;
  if (char*& gpus = environment[Find(environment, kGpusVariable)];
      gpus != nullptr && KeepToOwnGpus(gpus + kGpusVariable.size(), own_gpus))
    gpus = own_gpus.data();
  return launch(environment);
}

// These are looked up at load time, since the dynamic linker must not be entered after vfork.
decltype(&execve) RealExecve() { return TWINRUN_REAL(execve); }
decltype(&execvpe) RealExecvpe() { return TWINRUN_REAL(execvpe); }

[[gnu::constructor]] void FindRealFunctions() {
  RealExecve();
  RealExecvpe();
}

}  // namespace
}  // namespace twinrun::preload

using twinrun::preload::WithRunVariables;

TWINRUN_HOOK int execve(const char* path, char* const arguments[], char* const given[]) noexcept {
  return WithRunVariables(given, [&](char** environment) {
    return twinrun::preload::RealExecve()(path, arguments, environment);
  });
}

TWINRUN_HOOK int execvpe(const char* file, char* const arguments[], char* const given[]) noexcept {
  return WithRunVariables(given, [&](char** environment) {
    return twinrun::preload::RealExecvpe()(file, arguments, environment);
  });
}

TWINRUN_HOOK int execv(const char* path, char* const arguments[]) noexcept {
  return execve(path, arguments, environ);
}

TWINRUN_HOOK int execvp(const char* file, char* const arguments[]) noexcept {
  return execvpe(file, arguments, environ);
}

TWINRUN_HOOK int posix_spawn(pid_t* pid, const char* path,
                             const posix_spawn_file_actions_t* actions,
                             const posix_spawnattr_t* attributes, char* const arguments[],
                             char* const given[]) {
  return WithRunVariables(given, [&](char** environment) {
    return TWINRUN_REAL(posix_spawn)(pid, path, actions, attributes, arguments, environment);
  });
}

TWINRUN_HOOK int posix_spawnp(pid_t* pid, const char* file,
                              const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, char* const arguments[],
                              char* const given[]) {
  return WithRunVariables(given, [&](char** environment) {
    return TWINRUN_REAL(posix_spawnp)(pid, file, actions, attributes, arguments, environment);
  });
}
