// The autoscaler's only way to the API. A round starts calls and a later one takes their results, so it never waits.
#pragma once

#include "api/object_meta.hpp"
#include "controllers/autoscale/call_pool.hpp"
#include "kube/events.hpp"

namespace davit::controllers::autoscale {

class ApiCalls {
 public:
  // `on_hurried_result` is called on another thread. Other results wait for the next round.
  ApiCalls(const kube::Client& client, std::function<void()> on_hurried_result)
      : client_(client), urgent_(width, std::move(on_hurried_result)), routine_(width) {}

  // `call` is given the client, and must own all else that it uses. It is about an object in `ns`.
  template <class Call>
  [[nodiscard]] auto start(const std::string& ns, Call call) {
    return routine_.start(ns, with_client(std::move(call)));
  }
  // For a call that a wake may come to wait for. It queues behind no routine one.
  template <class Call>
  [[nodiscard]] auto start_urgent(const std::string& ns, CallPool::Priority priority, Call call) {
    return urgent_.start(ns, with_client(std::move(call)), std::move(priority));
  }
  // As CallPool's. A subject is a target's identity, or the text of a model's key.
  void hurry(std::set<std::string> subjects) { urgent_.hurry(std::move(subjects)); }
  void announce(const std::string& subject) { urgent_.announce(subject); }

  void record_event(const std::shared_ptr<const api::ObjectMeta>& object, kube::Severity severity,
                    const std::string& reason, const std::string& message) {
    routine_.post(object->key.ns, [=, this] { kube::record_event(client_, *object, severity, reason, message); });
  }

 private:
  // Together, as many as the client keeps connections open for.
  static constexpr size_t width = 2;

  template <class Call>
  auto with_client(Call call) const {
    return [this, call = std::move(call)](const std::stop_token& /*stop*/) { return call(client_); };
  }

  const kube::Client& client_;
  CallPool urgent_;
  CallPool routine_;
};

}  // namespace davit::controllers::autoscale
