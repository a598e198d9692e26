// Slow questions to the outside world, asked beside a control loop so that one unreachable server holds up no other
// object. Each key has one question at a time, and a failed one is asked again until it is answered or forgotten.
#pragma once

#include <mutex>

#include "kube/control_loop.hpp"

namespace davit::kube {

class BackgroundLookups {
 public:
  using Call = std::function<Result<Json>(const std::stop_token&)>;

  // `on_outcome` is told each key whose outcome has changed.
  explicit BackgroundLookups(std::function<void(const ObjectKey&)> on_outcome);

  // The latest outcome; empty until there is one. `question` tells a repeat from a new question, which replaces it.
  std::optional<Result<Json>> ask(const ObjectKey& key, const std::string& question, Call call);
  void forget(const ObjectKey& key);

 private:
  struct Entry {
    std::string question;
    Call call;
    std::optional<Result<Json>> outcome;
    Backoff backoff{500ms, 30s};
  };

  void answer(const ObjectKey& key, const std::stop_token& stop);

  std::function<void(const ObjectKey&)> on_outcome_;
  std::mutex mutex_;
  std::map<ObjectKey, Entry> entries_;
  WorkQueue queue_;
  ControlLoop loop_;
};

}  // namespace davit::kube
