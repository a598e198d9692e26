// The autoscaler's only way to the API. A round starts calls and a later one takes their results, so it never waits.
#pragma once

#include "api/object_meta.hpp"
#include "controllers/autoscale/call_pool.hpp"
#include "kube/events.hpp"

namespace davit::controllers::autoscale {

class ApiCalls {
 public:
  // An urgent call is one that a wake may be waiting for. It queues behind no routine one.
  enum class Urgency : std::uint8_t { urgent, routine };

  // `on_urgent_result` is called on another thread.
  ApiCalls(const kube::Client& client, std::function<void()> on_urgent_result)
      : client_(client), urgent_(width, std::move(on_urgent_result)), routine_(width) {}

  // `call` is given the client, and must own all else that it uses. It is about an object in `ns`.
  template <class Call>
  [[nodiscard]] auto start(Urgency urgency, const std::string& ns, Call call) {
    CallPool& pool = urgency == Urgency::urgent ? urgent_ : routine_;
    return pool.start(ns, [this, call = std::move(call)](const std::stop_token& /*stop*/) { return call(client_); });
  }

  void record_event(const std::shared_ptr<const api::ObjectMeta>& object, kube::Severity severity,
                    const std::string& reason, const std::string& message) {
    routine_.post(object->key.ns, [=, this] { kube::record_event(client_, *object, severity, reason, message); });
  }

 private:
  // Together, as many as the client keeps connections open for.
  static constexpr size_t width = 2;

  const kube::Client& client_;
  CallPool urgent_;
  CallPool routine_;
};

}  // namespace davit::controllers::autoscale
