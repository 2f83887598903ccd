#include "audit/history/written_file.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "platform/files.h"
#include "platform/json.h"
#include "recorder/trace/trace_format.h"
#include "twinrun/v1/part.pb.h"
#include "twinrun/v1/results.pb.h"

namespace twinrun {

bool WroteFile(const v1::Job& job, std::string_view sha256, const AuditContext& context) {
  for (const v1::Run& run : job.runs()) {
    const bool is_part = run.plan().has_part();
    for (const std::string& path :
         context.files(run, is_part ? trace::kPartLogFile : trace::kResultsFile)) {
      const std::string json = ReadFile(path).value_or("");
      // Searching the text first is far quicker than parsing every job's files.
      if (!absl::StrContains(json, sha256)) continue;
      v1::PartLog log;
      v1::Results results;
      (is_part ? ParseJson(json, log) : ParseJson(json, results)).IgnoreError();
      if (std::ranges::count(log.written(), sha256, &v1::WrittenFile::sha256) > 0 ||
          std::ranges::count(results.files(), sha256, &v1::ResultFile::sha256) > 0)
        return true;
    }
  }
  return false;
}

}  // namespace twinrun
