#include "gateway/auth/accounts.hpp"

namespace davit::gateway {

std::shared_ptr<Account> Accounts::get(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return find_or_add(id);
}

std::shared_ptr<Account> Accounts::find_or_add(const std::string& id) {
  if (const auto known = accounts_.find(id); known != accounts_.end()) return known->second;
  if (accounts_.size() >= forget_at_) {
    std::erase_if(accounts_, [](const auto& entry) { return entry.second.use_count() == 1; });
    forget_at_ = std::max(max_accounts, 2 * accounts_.size());
  }
  return accounts_[id] = std::make_shared<Account>(id, &outbox_);
}

void Accounts::set_teams(const std::vector<Team>& teams) {
  const std::scoped_lock lock(mutex_);
  auto earlier = std::exchange(limited_teams_, {});
  for (const Team& team : teams) {
    (limited_teams_[team.name] = find_or_add(usage::team_account(team.name)))->set_limits(team.limits);
    earlier.erase(team.name);
  }
  for (const auto& [name, account] : earlier) account->set_limits({});
}

std::vector<std::shared_ptr<Account>> Accounts::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Account>> accounts;
  for (const auto& [id, account] : accounts_) accounts.push_back(account);
  return accounts;
}

}  // namespace davit::gateway
