// Applies the run's settings to LibTorch, and reads its generators and its fingerprint.

#ifndef RECORDER_LIBTORCH_PROFILE_H_
#define RECORDER_LIBTORCH_PROFILE_H_

#include <cstdint>
#include <string>
#include <vector>

namespace twinrun::libtorch {

struct GeneratorState {
  // "torch", "torch.cuda:0" and so on.
  std::string name;
  std::string state;
  uint64_t seed;
};

// Returns the state of the CPU's generator, followed by those of the GPUs in use.
std::vector<GeneratorState> ReadGenerators();

class Profile {
 public:
  // Applies the deterministic profile, and an experiment's pins and factor.
  Profile();

  // Applies the pins again. Call it before each step, since the program may have undone them.
  void HoldPins() const;

  // Whether neither the program nor a pin has seeded the generators.
  bool IsUnseeded(const GeneratorState& cpu) const { return unseeded_ && cpu.seed == first_.seed; }

  // Sends the fingerprint, with the settings as they are now, and what the profile supplied.
  void Describe() const;

 private:
  bool pins_algorithms_;
  bool pins_one_thread_;
  GeneratorState first_;
  bool unseeded_ = true;
  int threads_ = 0;
};

}  // namespace twinrun::libtorch

#endif  // RECORDER_LIBTORCH_PROFILE_H_
