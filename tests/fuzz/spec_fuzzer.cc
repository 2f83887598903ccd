// Any text gives a spec or an error that names the file, and a spec is completed once and for all.

#include "absl/log/check.h"
#include "audit/kinds/spec.h"
#include "client/spec/spec_file.h"
#include "google/protobuf/util/message_differencer.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto parsed = twinrun::ParseSpec({data, size}, "job.yaml");
  if (!parsed.ok()) {
    CHECK(parsed.status().message().starts_with("job.yaml")) << parsed.status();
    return 0;
  }
  const auto complete = twinrun::CompleteSpec(*parsed);
  if (!complete.ok()) return 0;
  // As the server gets it.
  twinrun::v1::JobSpec sent;
  CHECK(sent.ParseFromString(complete->SerializeAsString()));
  const auto again = twinrun::CompleteSpec(sent);
  CHECK_OK(again);
  CHECK(google::protobuf::util::MessageDifferencer::Equals(*complete, *again));
  return 0;
}
