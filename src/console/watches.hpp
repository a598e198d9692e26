// The watches behind the console's lists. Each starts when it is first asked for, and ends once nobody has for a while.
#pragma once

#include "console/rows.hpp"
#include "kube/caches.hpp"

namespace davit::console {

// Safe to share between threads.
class Watches {
 public:
  // `ns` is empty for all namespaces.
  Watches(const kube::Client& client, std::string ns) : client_(client), ns_(std::move(ns)) {}

  // With `term`, only rows of that NAMESPACE/NAME: a replica's endpoint, an Event's subject, or else its own.
  Result<Json> rows(const RowList& list, const std::string& term = {});

 private:
  struct Entry {
    std::shared_ptr<const kube::Caches<Json>> caches;
    TimePoint last_used;
  };

  std::shared_ptr<const kube::Caches<Json>> caches_for(const RowList& list);
  void sweep(const std::stop_token& stop);

  const kube::Client& client_;
  std::string ns_;
  std::mutex mutex_;
  std::map<const RowList*, Entry> entries_;
  std::jthread sweeper_;
};

}  // namespace davit::console
