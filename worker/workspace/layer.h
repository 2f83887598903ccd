// Readies the layer of a run's view before it is mounted.
//
// A view without privileges knows only the user's own id and first group. Overlayfs cannot copy up
// a folder of any other, such as /scratch or a project's shared folder, and so cannot write below
// it. It can once the layer has that folder already.

#ifndef WORKER_WORKSPACE_LAYER_H_
#define WORKER_WORKSPACE_LAYER_H_

#include <string_view>

#include "platform/files.h"

namespace twinrun {

// What fails here leaves a write refused, so nothing is reported. No link in the layer is followed.
class Layer {
 public:
  // `root` is the path of the snapshot's root.
  Layer(const fs::path& top, fs::path root);

  // Makes the folder and those above it, with the modes of the real ones. Returns whether it is
  // there.
  bool MakeFolders(const fs::path& path) const;

  // Makes a real folder writable in the view, and so the first thousands of foreign ones below it.
  void Prepare(const fs::path& folder);

  // Does that for each path outside the snapshot that the text may name, as "--out=/scratch/a"
  // does. A relative path starts at `from`.
  void PrepareNamed(std::string_view text, const fs::path& from);

 private:
  fs::path layer_;
  fs::path root_;
  int entries_left_ = 20'000;
};

}  // namespace twinrun

#endif  // WORKER_WORKSPACE_LAYER_H_
