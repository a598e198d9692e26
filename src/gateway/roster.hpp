// The replicas that pods have become. It keeps each, with all that was learned about it, from one directory to the
// next.
#pragma once

#include <map>

#include "base/published.hpp"
#include "gateway/monitor.hpp"

namespace davit::gateway {

class Roster {
 public:
  struct Entry {
    std::shared_ptr<Replica> replica;
    // Null until the engine has been asked for its models. Until then the replica takes no requests.
    std::shared_ptr<const Catalogue> catalogue;
  };

  // `on_change` is called, on another thread, when a catalogue has.
  explicit Roster(std::function<void()> on_change) : on_change_(std::move(on_change)) {}

  // The replica is null if its address is unusable.
  Entry enrol(const std::shared_ptr<Pool>& pool, const Json& pod, const std::string& name, const Whereabouts& where);
  // Retires every replica that was not enrolled since the last call.
  void retire_the_rest();

  // Whether a request is, or may yet be, sent to the pod with this uid. Any thread may ask.
  [[nodiscard]] bool uses(const std::string& pod_uid) const;

 private:
  struct Known {
    std::shared_ptr<Replica> replica;
    std::shared_ptr<Published<Catalogue>> catalogue;
    // It keeps the pool's address, which is part of the key, from being reused.
    std::shared_ptr<Pool> pool;
  };
  // The pool, the pod's uid and the port.
  using Place = std::tuple<const Pool*, std::string, std::uint16_t>;

  std::function<void()> on_change_;
  std::map<Place, Known> earlier_;
  std::map<Place, Known> enrolled_;

  mutable std::mutex mutex_;
  // Requests keep a replica alive after it has left the directory.
  std::multimap<std::string, std::weak_ptr<Replica>> in_use_;
  Monitor monitor_;
};

}  // namespace davit::gateway
