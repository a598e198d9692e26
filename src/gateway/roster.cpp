#include "gateway/roster.hpp"

#include <algorithm>

namespace davit::gateway {

Roster::Entry Roster::enrol(const std::shared_ptr<Pool>& pool, const Json& pod, const std::string& name,
                            const Whereabouts& where) {
  const Place place{pool.get(), uid_of(pod), where.address.port};
  if (const auto kept = earlier_.find(place); kept != earlier_.end() && kept->second.replica->where == where) {
    enrolled_.insert(earlier_.extract(kept));
  }
  if (const auto known = enrolled_.find(place); known != enrolled_.end()) {
    return {known->second.replica, known->second.catalogue->get()};
  }

  const Known added{make_replica(name, where).value_or(nullptr), std::make_shared<Published<Catalogue>>(), pool};
  if (!added.replica) return {};
  enrolled_[place] = added;
  monitor_.watch(
      {pool, added.replica, !where.events.empty(), [this, catalogue = added.catalogue](const Catalogue& listed) {
         catalogue->set(listed);
         on_change_();
       }});
  const std::scoped_lock lock(mutex_);
  in_use_.emplace(uid_of(pod), added.replica);
  return {added.replica, nullptr};
}

void Roster::retire_the_rest() {
  for (const auto& [place, known] : earlier_) known.replica->retired = true;
  earlier_ = std::exchange(enrolled_, {});
  const std::scoped_lock lock(mutex_);
  std::erase_if(in_use_, [](const auto& entry) { return entry.second.expired(); });
}

bool Roster::uses(const std::string& pod_uid) const {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = in_use_.equal_range(pod_uid);
  return std::any_of(first, last, [](const auto& entry) { return !entry.second.expired(); });
}

}  // namespace davit::gateway
