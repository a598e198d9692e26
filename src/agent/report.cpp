#include "agent/report.hpp"

#include "base/metrics.hpp"

namespace davit::agent {

std::string write_metrics(const Report& report, const ReceivedBytes& received) {
  metrics::TextEncoder page;
  page.counter("davit_cache_received_bytes_total", "Bytes of models that this node has fetched.");
  page.sample({{"from", "origin"}}, static_cast<double>(received.from_origin));
  page.sample({{"from", "peers"}}, static_cast<double>(received.from_peers));
  page.gauge("davit_cache_state", "The state of a cache on this node, with its error or what it waits for.");
  for (const auto& [cache, model] : report.details.models) {
    page.sample({{"cache", cache}, {"state", value_of(report.states, cache)}, {"message", model.message}}, 1);
  }
  page.gauge("davit_cache_bytes", "How much of a cache's model has arrived, and its size.");
  for (const auto& [cache, model] : report.details.models) {
    page.sample({{"cache", cache}, {"part", "done"}}, static_cast<double>(model.done));
    page.sample({{"cache", cache}, {"part", "total"}}, static_cast<double>(model.total));
  }
  page.gauge("davit_cache_group_bytes", "A node group's space on this node.");
  for (const auto& [name, group] : report.details.groups) {
    page.sample({{"group", name}, {"part", "used"}}, static_cast<double>(group.used));
    page.sample({{"group", name}, {"part", "available"}}, static_cast<double>(group.available));
  }
  return page.text();
}

}  // namespace davit::agent
