#include "gateway_api/translation/route_index.hpp"

#include "http/host_names.hpp"

namespace davit::gateway_api {

bool RouteIndex::Entry::precedes(const Entry& other) const {
  return std::pair(other.match->specificity(), order) < std::pair(match->specificity(), other.order);
}

void RouteIndex::add(const std::string& hostname, std::shared_ptr<const Match> match,
                     std::shared_ptr<const Rule> rule) {
  Host& host = hosts_[hostname];
  const std::string& path = match->path.value;
  Entries* list = &host.patterns;
  if (match->path_type == Match::PathType::exact) list = &host.by_path[path].list_for(*match);
  if (match->path_type == Match::PathType::prefix) {
    list = &host.by_prefix[path].list_for(*match);
    host.longest_prefix = std::max(host.longest_prefix, path.size());
  }
  Entry entry{std::move(match), std::move(rule), size_++};
  const auto place = std::ranges::upper_bound(*list, entry, &Entry::precedes);
  list->insert(place, std::move(entry));
}

const RouteIndex::Entry* RouteIndex::find(std::string_view host, const http::Head& head) const {
  return http::visit_covering(hosts_, host, [&](const Host& covering) { return covering.find(head); });
}

const RouteIndex::Entry* RouteIndex::Host::find(const http::Head& head) const {
  const auto look_in = [&](const TextMap<Bucket>& buckets, std::string_view key) {
    const auto bucket = buckets.find(key);
    return bucket == buckets.end() ? nullptr : bucket->second.find(head);
  };
  std::string_view path = cut(head.target, '?').first;
  if (const Entry* exact = look_in(by_path, path)) return exact;
  for (const Entry& entry : patterns) {
    if (entry.match->path.accepts(path) && entry.match->accepts(head)) return &entry;
  }
  while (true) {
    const Entry* found = path.size() > longest_prefix ? nullptr : look_in(by_prefix, path);
    if (found != nullptr || !path.contains('/')) return found;
    path = path.substr(0, path.rfind('/'));
  }
}

RouteIndex::Entries& RouteIndex::Bucket::list_for(const Match& match) {
  const auto exact = std::ranges::find_if(match.headers, [](const ValueMatch& header) { return !header.pattern; });
  return exact == match.headers.end() ? others : by_header[exact->name][exact->value];
}

const RouteIndex::Entry* RouteIndex::Bucket::find(const http::Head& head) const {
  const Entry* best = nullptr;
  const auto consider = [&](const Entries& entries) {
    const auto first = std::ranges::find_if(entries, [&](const Entry& entry) { return entry.match->accepts(head); });
    if (first != entries.end() && (best == nullptr || first->precedes(*best))) best = &*first;
  };
  consider(others);
  for (const auto& [name, by_value] : by_header) {
    if (const auto entries = by_value.find(head.value(name)); entries != by_value.end()) consider(entries->second);
  }
  return best;
}

}  // namespace davit::gateway_api
