#include "worker/nodes/file_exchange.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "absl/status/status_macros.h"
#include "platform/limits.h"
#include "platform/node_files.h"

namespace twinrun {

FileExchange::FileExchange(const RunFolder& run, const v1::Assignment& assignment,
                           ServerLink& server, Retry retry)
    : lease_(assignment.lease()),
      server_(server),
      retry_(std::move(retry)),
      changes_(run),
      offsets_(assignment.workers()),
      pending_(assignment.workers()) {}

FileExchange::~FileExchange() {
  closing_ = true;
  if (thread_.joinable()) thread_.join();
}

absl::Status FileExchange::Serve(const fs::path& scratch) {
  const fs::path path = scratch / "share";
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  path.native().copy(name.sun_path, sizeof name.sun_path - 1);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    return FileError("listen at", path);
  thread_ = std::thread([this, listener = std::move(listener)] { Answer(listener); });
  return absl::OkStatus();
}

// A rank sends "g" to give or "t" to take, and goes on once the connection is closed.
void FileExchange::Answer(const Fd& listener) {
  const auto is_ready = [this](const Fd& file) {
    for (pollfd wanted = {file.get(), POLLIN, 0}; !closing_;) {
      if (poll(&wanted, 1, 50) > 0) return true;
    }
    return false;
  };
  while (is_ready(listener)) {
    const Fd rank(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (char wish = 0; rank.get() >= 0 && is_ready(rank) && read(rank.get(), &wish, 1) == 1)
      (wish == 'g' ? Give() : Take()).IgnoreError();
  }
}

void FileExchange::SetRoot(const fs::path& seen) {
  const absl::MutexLock lock(mutex_);
  seen_ = seen;
}

absl::Status FileExchange::failure() const {
  const absl::MutexLock lock(mutex_);
  return failure_;
}

bool FileExchange::IsAnotherNodes(const fs::path& own) const {
  const absl::MutexLock lock(mutex_);
  return changes_.IsAnotherNodes(own);
}

absl::Status FileExchange::Flush() {
  if (unsent_.empty()) return absl::OkStatus();
  v1::AppendRequest request;
  *request.mutable_lease() = lease_;
  v1::FilePiece& piece = *request.add_pieces();
  piece.set_name(kSharedFiles);
  piece.set_offset(sent_);
  piece.set_data(std::exchange(unsent_, ""));
  sent_ += std::ssize(piece.data());
  return retry_([&] { return server_.Append(request); });
}

absl::Status FileExchange::Give() {
  const absl::MutexLock lock(mutex_);
  if (!failure_.ok()) return failure_;
  failure_ = changes_.Collect([this](const v1::SharedFile& change) {
    const uint64_t size = change.ByteSizeLong();
    unsent_.append(reinterpret_cast<const char*>(&size), sizeof size);
    unsent_ += change.SerializeAsString();
    return std::ssize(unsent_) < 3 * kMaxChunkBytes ? absl::OkStatus() : Flush();
  });
  if (failure_.ok()) failure_ = Flush();
  return failure_;
}

absl::Status FileExchange::Take() {
  // No rank can ask before its supervisor has said where the run's files are, and the worker has
  // all but heard it.
  const auto has_root = [this] { return !seen_.empty(); };
  const absl::MutexLock lock(mutex_);
  if (!mutex_.AwaitWithTimeout(absl::Condition(&has_root), absl::Minutes(1)))
    failure_.Update(absl::InternalError("the run's files are not known"));
  if (failure_.ok()) failure_ = TakeAll();
  changes_.EndRound();
  return failure_;
}

absl::Status FileExchange::TakeAll() {
  for (bool has_more = true; std::exchange(has_more, false);) {
    v1::GetSharedFilesRequest request;
    *request.mutable_lease() = lease_;
    request.mutable_offsets()->Assign(offsets_.begin(), offsets_.end());
    absl::StatusOr<v1::GetSharedFilesResponse> given;
    ABSL_RETURN_IF_ERROR(
        retry_([&] { return (given = server_.GetSharedFiles(request)).status(); }));
    for (int node = 0; node < std::min<int64_t>(given->data_size(), std::ssize(offsets_)); ++node) {
      has_more = has_more || !given->data(node).empty();
      offsets_[node] += std::ssize(given->data(node));
      std::string_view rest = pending_[node].append(given->data(node));
      for (uint64_t size = 0; rest.size() >= sizeof size; rest.remove_prefix(sizeof size + size)) {
        std::memcpy(&size, rest.data(), sizeof size);
        if (rest.size() - sizeof size < size) break;
        v1::SharedFile change;
        if (!change.ParseFromString(rest.substr(sizeof size, size)))
          return absl::DataLossError("another node's files arrived damaged");
        ABSL_RETURN_IF_ERROR(changes_.Apply(node, change, seen_));
      }
      pending_[node] = std::string(rest);
    }
  }
  return absl::OkStatus();
}

}  // namespace twinrun
