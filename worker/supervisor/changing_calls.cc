#include "worker/supervisor/changing_calls.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <vector>

#include "worker/supervisor/checked.h"

namespace twinrun {
namespace {

using enum ChangingCall::Kind;
constexpr int kNone = ChangingCall::kNone;

// These are newer than the headers of the oldest system that twinrun supports.
constexpr int kIoUringSetup = 425;
constexpr int kOpenat2 = 437;
constexpr int kFchmodat2 = 452;
// This is mseal, of Linux 6.10.
constexpr int kNewestKnownCall = 462;

constexpr ChangingCall kCalls[] = {
    {SYS_open, kOpen, {kNone, 0}, {}, 1},
    {SYS_openat, kOpen, {0, 1}, {}, 2},
    {SYS_creat, kOpen, {kNone, 0}},
    {SYS_mkdir, kCreate, {kNone, 0}},
    {SYS_mkdirat, kCreate, {0, 1}},
    {SYS_mknod, kCreate, {kNone, 0}},
    {SYS_mknodat, kCreate, {0, 1}},
    {SYS_symlink, kCreate, {kNone, 1}},
    {SYS_symlinkat, kCreate, {1, 2}},
    {SYS_bind, kBind, {kNone, 1}},
    {SYS_unlink, kRemove, {kNone, 0}},
    {SYS_unlinkat, kRemove, {0, 1}},
    {SYS_rmdir, kRemove, {kNone, 0}},
    {SYS_rename, kRename, {kNone, 0}, {kNone, 1}},
    {SYS_renameat, kRename, {0, 1}, {2, 3}},
    {SYS_renameat2, kRename, {0, 1}, {2, 3}},
    {SYS_link, kRename, {kNone, 0}, {kNone, 1}},
    {SYS_linkat, kRename, {0, 1}, {2, 3}, 4},
    {SYS_truncate, kChange, {kNone, 0}},
    {SYS_chmod, kChange, {kNone, 0}},
    {SYS_fchmod, kChange, {0, kNone}},
    {SYS_fchmodat, kChange, {0, 1}},
    {kFchmodat2, kChange, {0, 1}, {}, 3},
    {SYS_chown, kChange, {kNone, 0}},
    {SYS_lchown, kChangeLink, {kNone, 0}},
    {SYS_fchown, kChange, {0, kNone}},
    {SYS_fchownat, kChange, {0, 1}, {}, 4},
    {SYS_utime, kChange, {kNone, 0}},
    {SYS_utimes, kChange, {kNone, 0}},
    {SYS_futimesat, kChange, {0, 1}},
    {SYS_utimensat, kChange, {0, 1}, {}, 3},
    {SYS_setxattr, kChange, {kNone, 0}},
    {SYS_lsetxattr, kChangeLink, {kNone, 0}},
    {SYS_fsetxattr, kChange, {0, kNone}},
    {SYS_removexattr, kChange, {kNone, 0}},
    {SYS_lremovexattr, kChangeLink, {kNone, 0}},
    {SYS_fremovexattr, kChange, {0, kNone}},
    // The filter stops ioctl only for the requests in kChangingRequests.
    {SYS_ioctl, kChange, {0, kNone}},
};

// FS_IOC_SETFLAGS, FSSETXATTR, SETVERSION, ENABLE_VERITY and SET_ENCRYPTION_POLICY.
constexpr uint32_t kChangingRequests[] = {0x40086602, 0x401c5820, 0x40087602, 0x40806685,
                                          0x800c6613};

class Filter {
 public:
  void Load(size_t offset) { Add(BPF_LD | BPF_W | BPF_ABS, offset); }
  void LoadArgument(int index) { Load(offsetof(seccomp_data, args) + 8 * index); }
  void Return(uint32_t action) { Add(BPF_RET | BPF_K, action); }
  // Leaves out the next `length` instructions unless the loaded word passes the test.
  void If(int test, uint32_t value, size_t length) {
    Add(BPF_JMP | test | BPF_K, value, 0, length);
  }
  void ReturnIf(int test, uint32_t value, uint32_t action) {
    If(test, value, 1);
    Return(action);
  }
  void ReturnUnless(uint32_t value, uint32_t action) {
    Add(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0);
    Return(action);
  }

  void Install() {
    const sock_fprog program = {static_cast<uint16_t>(code_.size()), code_.data()};
    Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "giving up new privileges");
    // Some kernels slow a filtered process down without SPEC_ALLOW, but the oldest lack that flag.
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) !=
        0)
      Checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "installing a seccomp filter");
  }

 private:
  void Add(uint16_t code, uint32_t value, uint8_t if_true = 0, uint8_t if_false = 0) {
    code_.push_back({code, if_true, if_false, value});
  }

  std::vector<sock_filter> code_;
};

}  // namespace

std::span<const ChangingCall> ChangingCalls() { return kCalls; }

void FilterChangingCalls(uint32_t for_contents, uint32_t for_attributes) {
  // On ENOSYS, programs assume an older kernel and fall back on the calls that are listed.
  constexpr uint32_t kUnknown = SECCOMP_RET_ERRNO | ENOSYS;
  Filter filter;
  filter.Load(offsetof(seccomp_data, arch));
  filter.ReturnUnless(AUDIT_ARCH_X86_64, kUnknown);
  filter.Load(offsetof(seccomp_data, nr));
  filter.ReturnIf(BPF_JGT, kNewestKnownCall, kUnknown);
  for (const int number : {kIoUringSetup, kOpenat2, SYS_open_by_handle_at})
    filter.ReturnIf(BPF_JEQ, number, kUnknown);
  for (const ChangingCall& call : kCalls) {
    if (call.number == SYS_ioctl) {
      filter.If(BPF_JEQ, call.number, 2 + 2 * std::size(kChangingRequests));
      filter.LoadArgument(1);
      for (const uint32_t request : kChangingRequests)
        filter.ReturnIf(BPF_JEQ, request, for_attributes);
      filter.Return(SECCOMP_RET_ALLOW);
    } else if (call.kind == kOpen && call.flags != kNone) {
      filter.If(BPF_JEQ, call.number, 4);
      filter.LoadArgument(call.flags);
      filter.ReturnIf(BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, for_contents);
      filter.Return(SECCOMP_RET_ALLOW);
    } else {
      const bool sets_attributes = call.kind == kChange || call.kind == kChangeLink;
      filter.ReturnIf(BPF_JEQ, call.number, sets_attributes ? for_attributes : for_contents);
    }
  }
  filter.Return(SECCOMP_RET_ALLOW);
  filter.Install();
}

}  // namespace twinrun
