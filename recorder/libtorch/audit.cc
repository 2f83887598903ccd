#include "twinrun/audit.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <map>
#include <thread>

#include "recorder/libtorch/entries.h"
#include "recorder/libtorch/gpus.h"
#include "recorder/libtorch/profile.h"
#include "recorder/libtorch/replay.h"
#include "recorder/libtorch/session.h"
#include "recorder/libtorch/state.h"

namespace twinrun {
namespace {

using libtorch::Check;
using libtorch::Entries;
using libtorch::Entry;
using libtorch::Observe;
using libtorch::Plan;
using libtorch::recorder;
using trace::Component;
using trace::EndReason;
using trace::RecordKind;
using Clock = std::chrono::steady_clock;

void Append(Entries& entries, const Entries& more, uint32_t flags = 0) {
  for (const Entry& entry : more) entries.emplace_back(entry).slot.flags |= flags;
}

Entries Generators() {
  Entries entries;
  for (libtorch::GeneratorState& generator : libtorch::ReadGenerators()) {
    AddBytes(entries, Component::kRng, 0, generator.name, std::move(generator.state));
  }
  return entries;
}

std::terminate_handler earlier_handler = nullptr;

[[noreturn]] void NoteException() {
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::exception& error) {
    Observe("EXCEPTION", "", error.what());
  } catch (...) {
    Observe("EXCEPTION", "", "an exception of an unknown type");
  }
  earlier_handler();
  std::abort();
}

}  // namespace

class Audit::Recording {
 public:
  Recording() {
    libtorch::StartReplay(profile_);
    current_ = this;
    earlier_handler = std::set_terminate(NoteException);
    std::atexit(CloseAtExit);
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { current_ = nullptr; }

  // Calls the method. After an exception nothing more is recorded, and the trace stays cut short.
  template <typename Method, typename... Arguments>
  static void Try(Recording* recording, Method method, const Arguments&... arguments) noexcept {
    // A forked child leaves its parent's trace alone.
    if (recording == nullptr || recording->over_ || recording->process_ != getpid()) return;
    try {
      const libtorch::Untraced untraced;
      const at::NoGradGuard no_grad;
      recording->entered_ = Clock::now();
      (recording->*method)(arguments...);
      recording->spent_ += Clock::now() - recording->entered_;
    } catch (const std::exception& error) {
      recording->over_ = true;
      Observe("RECORDER_FAULT", "", error.what());
    }
  }

  void BeginStep(const torch::nn::Module& model, const torch::optim::Optimizer& optimizer,
                 const std::vector<at::Tensor>& inputs) {
    if (RefusesCapture()) return;
    profile_.HoldPins();
    if (batches_ > 0 && (model_ != &model || optimizer_ != &optimizer)) {
      return Refuse("a step that begins with another model before the last has ended",
                    "Give each optimizer's step a BeginStep and an EndStep of its own.");
    }
    if (batches_++ == 0) Start(model, optimizer);
    const std::string call = batches_ == 1 ? "" : " of call " + std::to_string(batches_);
    Entries read;
    for (size_t i = 0; i < inputs.size(); ++i) {
      AddTensor(read, Component::kInput, 0, "args[" + std::to_string(i) + "]" + call, inputs[i]);
    }
    Freeze(read);
    Append(step_, read);
  }

  void EndStep(const at::Tensor& loss) {
    if (RefusesCapture()) return;
    if (std::exchange(batches_, 0) == 0) {
      return Refuse("a call of EndStep with no BeginStep before it",
                    "Call BeginStep before each step's forward pass.");
    }
    Entries entries = std::exchange(step_, {});
    AddTensor(entries, Component::kLoss, trace::kSlotScalar, "loss", loss);
    libtorch::AddOptimizerSettings(entries, *optimizer_);
    Append(entries, Generators());
    Entries gradients;
    const Entries& state = last_states_[labels_.at(model_)] = State(&gradients);
    ++steps_;
    if (!light_ || trace::IsFullStep(steps_)) {
      for (const Entries* part : {&std::as_const(gradients), &state, &std::as_const(watched_)})
        Append(entries, *part);
    }
    Write(RecordKind::kStep, "", entries);
    if (steps_ == 1) {
      profile_.Describe();
      // This is registered again so that it runs before the exit handlers that CUDA has added.
      std::atexit(CloseAtExit);
    }
    if (!recorder().session_must_stop(recorder().session, steps_)) return;
    std::cout.flush();
    std::fflush(nullptr);
    Close(EndReason::kStopped);
    // The worker ends the run once every rank has got here.
    while (true) std::this_thread::sleep_for(std::chrono::minutes(1));
  }

  void WatchTensor(const std::string& name, const at::Tensor& tensor) {
    Forget(name);
    AddTensor(watched_, Component::kBuffer, 0, name, tensor);
  }

  void WatchModule(const std::string& name, const torch::nn::Module& module) {
    Forget(name);
    libtorch::AddModel(watched_, name, module, 0);
  }

  void NoteCheckpoint(const std::string& file) {
    if (steps_ == 0) return;
    Entries entries;
    for (const auto& [label, state] : last_states_) Append(entries, state);
    for (Entry& entry : entries) entry.slot.component = Component::kOutput;
    Write(RecordKind::kSave, file, entries);
  }

  void Close(EndReason reason) {
    over_ = true;
    profile_.Describe();
    if (stream_ == nullptr) return;
    if (steps_ > 0 && reason != EndReason::kFailed) {
      libtorch::SettleGpus();
      Entries entries = watched_;
      for (const auto& [label, state] : last_states_) Append(entries, state);
      Write(RecordKind::kClosing, "", entries);
    }
    Check(recorder().stream_close(stream_, static_cast<uint32_t>(reason)));
  }

 private:
  static void CloseAtExit() { Try(current_, &Recording::Close, EndReason::kFinished); }

  void Refuse(const char* what, const char* way_out) {
    over_ = true;
    Observe("UNSUPPORTED", what, way_out);
  }

  bool RefusesCapture() {
    if (libtorch::IsCapturing()) {
      Refuse("a step inside the capture of a CUDA graph",
             "Call BeginStep and EndStep round each replay of the graph instead.");
    }
    return over_;
  }

  void Forget(const std::string& name) {
    const auto is_part = [&](const Entry& entry) {
      return (entry.slot.name + ".").rfind(name + ".", 0) == 0;
    };
    watched_.erase(std::remove_if(watched_.begin(), watched_.end(), is_part), watched_.end());
  }

  // Lists the tensors of the model and the optimizer, without reading them yet.
  Entries State(Entries* gradients) const {
    Entries state;
    libtorch::AddModel(state, labels_.at(model_), *model_, 0);
    const libtorch::Trained trained = FindTrained(state, *optimizer_);
    AddOptimizerState(state, *optimizer_, trained);
    for (size_t i = 0; gradients != nullptr && i < trained.size(); ++i) {
      AddTensor(*gradients, Component::kGradient, 0, trained[i].first, trained[i].second.grad());
    }
    return state;
  }

  // Reads the state before the step, for a model's first step or if the plan has record_starts.
  void Start(const torch::nn::Module& model, const torch::optim::Optimizer& optimizer) {
    model_ = &model;
    optimizer_ = &optimizer;
    const auto [found, is_new] = labels_.try_emplace(&model, libtorch::LabelOf(model));
    if (const int count = is_new ? ++label_counts_[found->second] : 1; count > 1) {
      found->second += "#" + std::to_string(count);
    }
    if (!is_new && !records_starts_) return;
    Entries state = State(nullptr);
    Freeze(state);
    constexpr uint32_t kFirstState = trace::kSlotCarried | trace::kSlotOptional;
    if (stream_ == nullptr) {
      Entries first = Generators();
      Append(first, state, kFirstState);
      Open();
      Write(RecordKind::kStep, "", first);
    } else if (!records_starts_) {
      Append(step_, state, kFirstState);
    }
    if (!records_starts_) return;
    Append(step_, Generators(), trace::kSlotCarried | trace::kSlotClue);
    Append(step_, state, trace::kSlotCarried | trace::kSlotClue);
  }

  void Open() {
    Check(recorder().stream_open(libtorch::NewPath(trace::kFileSuffix).c_str(),
                                 libtorch::StreamKey().c_str(), std::max(libtorch::Rank(), 0),
                                 light_ ? trace::kStreamLight : 0, &stream_));
  }

  void Write(RecordKind kind, const std::string& label, const Entries& entries) {
    libtorch::Batch batch(entries);
    for (size_t i = 0; i < entries.size(); ++i) {
      const trace::Slot& slot = entries[i].slot;
      Check(recorder().stream_define(stream_, static_cast<uint32_t>(slot.component), slot.flags,
                                     slot.name.c_str(), slot.dtype.c_str(), slot.shape.data(),
                                     slot.shape.size(), &batch.entries[i].slot));
    }
    const std::chrono::nanoseconds spent = std::exchange(spent_, {}) + (Clock::now() - entered_);
    Check(recorder().stream_record(stream_, static_cast<uint32_t>(kind), steps_, label.c_str(),
                                   spent.count(), batch.entries.data(), entries.size(),
                                   at::get_num_threads(), batch.gpu_streams.data()));
    entered_ = Clock::now();
    if (is_replay_) NoteRecord(kind, steps_, entries);
  }

  static inline Recording* current_ = nullptr;

  const libtorch::Profile profile_;
  const bool light_ = Plan("/level", "LEVEL_LIGHT");
  const bool records_starts_ = Plan("/record_starts");
  const bool is_replay_ = Plan("/replay");
  const pid_t process_ = getpid();
  twinrun_stream* stream_ = nullptr;
  bool over_ = false;
  int64_t steps_ = 0;
  Clock::time_point entered_;
  Clock::duration spent_ = {};

  // These describe the step under way.
  const torch::nn::Module* model_ = nullptr;
  const torch::optim::Optimizer* optimizer_ = nullptr;
  int batches_ = 0;
  Entries step_;

  std::map<const torch::nn::Module*, std::string> labels_;
  std::map<std::string, int> label_counts_;
  // Each model's state, by label. It keeps the tensors alive, since models are destroyed first.
  std::map<std::string, Entries> last_states_;
  Entries watched_;
};

Audit::Audit() {
  if (!libtorch::IsAudited()) return;
  try {
    libtorch::Message hello;
    hello.Add("/hello/probe/language", "LANGUAGE_CPP").Add("/hello/probe/frameworks/0", "torch");
    hello.Add("/could_train", "the program").Send();
    static bool made = false;
    if (std::exchange(made, true)) {
      Observe("UNSUPPORTED", "a second twinrun::Audit in one process",
              "Make one at the top of main, and pass it on.");
    } else {
      recording_ = std::make_unique<Recording>();
    }
  } catch (const std::exception& error) {
    // The worker finds no trace, so the audit is INCONCLUSIVE.
    std::fprintf(stderr, "twinrun: %s\n", error.what());
  }
}

Audit::~Audit() {
  Recording::Try(recording_.get(), &Recording::Close,
                 std::uncaught_exceptions() > 0 ? EndReason::kFailed : EndReason::kFinished);
}

void Audit::BeginStep(const torch::nn::Module& model, const torch::optim::Optimizer& optimizer,
                      const std::vector<at::Tensor>& inputs) {
  Recording::Try(recording_.get(), &Recording::BeginStep, model, optimizer, inputs);
}

void Audit::EndStep(const at::Tensor& loss) {
  Recording::Try(recording_.get(), &Recording::EndStep, loss);
}

void Audit::Watch(const std::string& name, const at::Tensor& tensor) {
  Recording::Try(recording_.get(), &Recording::WatchTensor, name, tensor);
}

void Audit::Watch(const std::string& name, const torch::nn::Module& module) {
  Recording::Try(recording_.get(), &Recording::WatchModule, name, module);
}

void Audit::NoteCheckpoint(const std::string& file) {
  Recording::Try(recording_.get(), &Recording::NoteCheckpoint, file);
}

}  // namespace twinrun
