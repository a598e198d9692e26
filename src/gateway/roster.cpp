#include "gateway/roster.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace davit::gateway {

bool Roster::enrol(const std::shared_ptr<Pool>& pool, const Candidate& candidate, Member& member, Catalogue& listed) {
  const auto [entry, is_new] = known_.try_emplace({pool.get(), candidate.uid, candidate.where.address.port});
  Known& known = entry->second;
  if (is_new || known.where != candidate.where) {
    if (known.replica) known.replica->retired = true;
    known = add(pool, candidate);
  }
  known.is_enrolled = true;
  if (!known.replica) return true;
  const std::shared_ptr<const Catalogue> catalogue = known.catalogue->get();
  if (!catalogue) return false;
  member.replicas.push_back(known.replica);
  listed.add(*catalogue);
  return true;
}

Roster::Known Roster::add(const std::shared_ptr<Pool>& pool, const Candidate& candidate) {
  const Result<std::shared_ptr<Replica>> replica = make_replica(candidate.name, candidate.where);
  if (!replica) {
    log::warning("{} gets no requests: {}", candidate.name, replica.error().text());
    return {.where = candidate.where};
  }
  const auto catalogue = std::make_shared<Published<Catalogue>>();
  const auto publish = [catalogue, on_change = candidate.on_change](const Catalogue& listed) {
    catalogue->set(listed);
    on_change();
  };
  monitor_.watch({pool, *replica, !candidate.where.events.empty(), publish});
  const std::scoped_lock lock(mutex_);
  std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
  in_use_.emplace(candidate.uid, *replica);
  return {*replica, candidate.where, catalogue};
}

void Roster::retire_the_rest(const Pool& pool) {
  for (auto entry = known_.lower_bound({&pool, "", 0}); entry != known_.end() && std::get<0>(entry->first) == &pool;) {
    Known& known = entry->second;
    const bool stays = std::exchange(known.is_enrolled, false);
    if (!stays && known.replica) known.replica->retired = true;
    entry = stays ? std::next(entry) : known_.erase(entry);
  }
}

bool Roster::uses(const std::string& pod_uid) const {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = in_use_.equal_range(pod_uid);
  return std::any_of(first, last, [](const auto& entry) { return !entry.second.expired(); });
}

}  // namespace davit::gateway
