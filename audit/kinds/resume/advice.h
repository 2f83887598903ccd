// Words the advice for state that a restart lost, so that it never asks for what the script does.

#ifndef AUDIT_KINDS_RESUME_ADVICE_H_
#define AUDIT_KINDS_RESUME_ADVICE_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "twinrun/v1/run.pb.h"

namespace twinrun {

struct Generator {
  const char* module;
  const char* name;
  const char* fix;
};

inline constexpr Generator kGenerators[] = {
    {"torch", "torch's generator",
     "save torch.get_rng_state(), and restore it with torch.set_rng_state()"},
    {"torch.cuda", "the GPU's generator",
     "save torch.cuda.get_rng_state_all(), and restore it with set_rng_state_all()"},
    {"random", "Python's generator",
     "save random.getstate(), and restore it with random.setstate()"},
    {"numpy.random", "NumPy's generator",
     "save numpy.random.get_state(), and restore it with set_state()"}};

inline Generator GeneratorOf(std::string_view module) {
  const auto* found = std::ranges::find(kGenerators, module, &Generator::module);
  return found == std::end(kGenerators) ? Generator{"", "a generator", "save and restore its state"}
                                        : *found;
}

// Whether the restart loaded a state into what the probe calls `subject`.
inline bool WasLoaded(const v1::RunOutcome& restart, std::string_view subject) {
  return std::ranges::any_of(restart.observations(), [&](const auto& seen) {
    return seen.kind() == v1::Observation::KIND_STATE_LOADED && seen.subject() == subject;
  });
}

// Returns `usual`, unless the script already does that.
inline std::string AdviceFor(const v1::RunOutcome& restart, std::string_view subject,
                             const std::string& usual) {
  if (!WasLoaded(restart, subject)) return usual;
  return "the script does load a state for " + std::string(subject) +
         ", so save that at the point that the restart goes on from, and load it after all else "
         "that changes it";
}

}  // namespace twinrun

#endif  // AUDIT_KINDS_RESUME_ADVICE_H_
