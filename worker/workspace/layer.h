// Readies the layer of a run's view before it is mounted.
//
// A view without privileges maps only the user's own id and primary group. Overlayfs cannot copy up
// a folder of any other owner or group, such as /scratch, and so cannot write below it, unless the
// layer has that folder already.

#ifndef WORKER_WORKSPACE_LAYER_H_
#define WORKER_WORKSPACE_LAYER_H_

#include <string_view>

#include "platform/files.h"

namespace twinrun {

// Failures are not reported: they only leave a write refused. No link in the layer is followed.
class Layer {
 public:
  // `root` is the path of the snapshot's root.
  Layer(const fs::path& top, fs::path root);

  // Makes the folder and its parents in the layer, with the real modes. Returns whether it exists.
  bool MakeFolders(const fs::path& path) const;

  // Makes a real folder writable in the view, with up to thousands of other owners' below it.
  void Prepare(const fs::path& folder);

  // Calls Prepare for each path outside the snapshot that the text may name, as "--out=/scratch/a"
  // does. A relative path starts at `from`.
  void PrepareNamed(std::string_view text, const fs::path& from);

 private:
  fs::path layer_;
  fs::path root_;
  int entries_left_ = 20'000;
};

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_LAYER_H_
