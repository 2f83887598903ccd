// Lists the states that the probe has saved in a spool, from which windows can start.
//
// In the folder "snapshots", each rank has the file "calls" and a file for each step, named by its
// number. The names of all but rank 0 end in ".RANK". "STEP.checkpoints" lists the script's own
// files that rank 0's state refers to: for each its time in nanoseconds, a space, its path and NUL.

#ifndef WORKER_RECORD_SAVED_STATES_H_
#define WORKER_RECORD_SAVED_STATES_H_

#include "worker/record/spool.h"
#include "worker/record/written_files.h"

namespace twinrun {

// Digests one snapshot that has none yet, so that the end of a run need not wait for them all.
void DigestNextSnapshot(Spool& spool);

// Call this once the run is over and its files have their digests. It removes the states that lack
// a rank, or whose checkpoints the script has replaced.
void ListSavedStates(Spool& spool, const WrittenFiles& written);

}  // namespace twinrun

#endif  // WORKER_RECORD_SAVED_STATES_H_
