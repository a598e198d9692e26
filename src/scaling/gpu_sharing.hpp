// Who gives up replicas when a model's requests wait and there is no GPU for it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "scaling/role_balance.hpp"

namespace davit::scaling {

struct Ceiling {
  int replicas = 0;
  // Whom it makes room for.
  std::string preemptor;
};

class GpuSharing {
 public:
  // The most replicas that each user may ask for, by name. Those without an entry are free.
  std::map<std::string, Ceiling> share(std::span<const GpuUser> users, TimePoint now);

 private:
  struct Preemption {
    // It takes nothing more before this, so that a scheduler can place what has been freed.
    TimePoint settles_at;
    std::map<std::string, int> ceilings;
    // How often it has taken since the last of its replicas was placed.
    int attempts = 0;
    int placed = 0;
  };

  static void preempt(const GpuUser& preemptor, std::span<const GpuUser> users,
                      const std::map<std::string, Ceiling>& earlier, Preemption& preemption);

  void balance_roles(std::span<const GpuUser> users, std::map<std::string, Ceiling>& ceilings, TimePoint now);

  // By the names of roles.
  std::map<std::string, RoleBalance> balances_;
  // By the names of those that lack GPUs.
  std::map<std::string, Preemption> preemptions_;
};

}  // namespace davit::scaling
