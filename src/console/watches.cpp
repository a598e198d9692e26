#include "console/watches.hpp"

#include <algorithm>

namespace davit::console {
namespace {

constexpr Duration idle_time = 1min;
constexpr Duration first_list_time = 3s;

Strings index_terms_of(const Json& object) {
  return {ObjectKey{namespace_of(object),
                    text_at_or(object, "row.endpoint", text_at_or(object, "row.subject", name_of(object)))}
              .text()};
}

}  // namespace

Result<Json> Watches::rows(const RowList& list, const std::string& term) {
  const std::shared_ptr<const kube::Caches<Json>> caches = caches_for(list);
  for (const TimePoint end = Clock::now() + first_list_time;
       !std::ranges::all_of(caches->caches(), &kube::Cache<Json>::is_synced); sleep_for(5ms, {})) {
    if (Clock::now() < end) continue;
    return fail(Code::unavailable, "the gateway cannot list any {}", list.kinds.front().kind)
        .next_step("the API server may be away, or the chart has that API turned off");
  }
  Json listed = Json::array();
  for (const kube::Object& object : term.empty() ? caches->all() : caches->find(term)) {
    listed.push_back(at(*object, "row"));
  }
  return listed;
}

std::shared_ptr<const kube::Caches<Json>> Watches::caches_for(const RowList& list) {
  const auto reduce = [&list](Json& object) {
    Json row = list.row_of(object);
    row.update({{"namespace", namespace_of(object)}, {"name", name_of(object)}});
    Json metadata = at(object, "metadata");
    for (const char* field : {"annotations", "labels", "ownerReferences"}) metadata.erase(field);
    object = {{"metadata", std::move(metadata)}, {"row", std::move(row)}};
  };
  kube::Query query = list.query;
  if (query.ns.empty()) query.ns = ns_;
  const std::scoped_lock lock(mutex_);
  if (!sweeper_.joinable()) sweeper_ = std::jthread(std::bind_front(&Watches::sweep, this));
  Entry& entry = entries_[&list];
  if (!entry.caches) {
    entry.caches = std::make_shared<kube::Caches<Json>>(
        client_, list.kinds, kube::Cache<Json>::Options{.query = query, .index = index_terms_of, .trim = reduce});
  }
  entry.last_used = Clock::now();
  return entry.caches;
}

void Watches::sweep(const std::stop_token& stop) {
  while (sleep_for(idle_time, stop)) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return Clock::now() - entry.second.last_used > idle_time; });
  }
}

}  // namespace davit::console
