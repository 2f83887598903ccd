// The system calls of x86-64 Linux that can change a file which the caller has not opened for
// writing, and a seccomp filter for them. The filter also fails every call that is newer than this
// list, and those whose paths it cannot see, so that no call can be missing from it.

#ifndef WORKER_SUPERVISOR_CHANGING_CALLS_H_
#define WORKER_SUPERVISOR_CHANGING_CALLS_H_

#include <cstdint>
#include <span>

namespace twinrun {

struct ChangingCall {
  enum Kind {
    // `flags` are those of open.
    kOpen,
    // It makes the name, and fails if that is taken.
    kCreate,
    kRemove,
    // It changes the first file, and makes or replaces the second name.
    kRename,
    // It changes the size, mode, owner, times or attributes of the file, or of the link itself.
    kChange,
    kChangeLink,
    // It gives a socket a name. `path` is the address.
    kBind,
  };
  // The indexes of the arguments that name a file. With no path, `folder` is the open file itself.
  struct Name {
    int folder = kNone;
    int path = kNone;
  };
  static constexpr int kNone = -1;

  int number;
  Kind kind;
  Name name;
  Name second = {};
  // The index of the argument with the flags of open, or with flags such as AT_SYMLINK_NOFOLLOW.
  int flags = kNone;
};

std::span<const ChangingCall> ChangingCalls();

// Installs the filter for this process and all that it starts. The arguments are seccomp's actions
// for the calls that Landlock covers, and for those that it does not. It throws std::system_error.
void FilterChangingCalls(uint32_t for_contents, uint32_t for_attributes);

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_CHANGING_CALLS_H_
