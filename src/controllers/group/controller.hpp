// Gives each leader its workers, and keeps their fates together. Whose turn it is depends on every group, so one pass
// looks at them all.
#pragma once

#include "controllers/group/plan.hpp"
#include "controllers/group/room_watch.hpp"
#include "kube/control_loop.hpp"

namespace davit::controllers::group {

// Works from construction on.
class Controller {
 public:
  // The address that a leader will have, given its uid. Only one machine can tell; elsewhere a Service names it.
  using AddressOf = std::function<std::string(const std::string&)>;

  Controller(const kube::Client& client, endpoint::Options options, AddressOf address_of = {});

 private:
  // A leader is also kept whole, to be copied and written back.
  struct Member : api::Pod {
    Json object;

    static Member read(const Json& object);
    // Anyone who may edit a pod can label it, but no gate can be added to one that exists.
    [[nodiscard]] bool is_genuine() const;
  };

  struct SeenOutlook {
    TimePoint due;
    endpoint::NodeOutlook outlook;
  };

  Result<> reconcile();
  void update_memory(const std::vector<Group>& groups, WallTime now);
  Result<> advance(const Group& group, const Turn& turn, std::span<const Group> groups, WallTime now);
  Result<endpoint::NodeOutlook> outlook_for(const Group& group);
  [[nodiscard]] std::optional<std::set<std::string>> fitting_nodes(const Group& group) const;
  [[nodiscard]] bool may_share_nodes(const Group& one, const Group& other) const;
  [[nodiscard]] std::optional<std::int64_t> count_fitting_nodes(const Group& group) const;

  Result<> release(const Group& group, std::span<const Group> groups, WallTime now);
  Result<bool> free_quota(const Group& group, std::span<const Group> groups, WallTime now);
  Result<> remove_displaced(const api::Pods& leaders, WallTime now);
  [[nodiscard]] Result<> write_release(const Json& leader, std::int64_t size) const;
  Result<> restart(const Group& group, const Step& step, WallTime now);
  Result<> give_back(const Group& group, const Condition& shortage, WallTime now);
  Result<> drain(const Group& group, const Step& step, WallTime now);
  Result<> dismiss(const Group& group, std::int64_t grace_seconds, std::string_view reason, const std::string& message);
  [[nodiscard]] Result<> stop_workers(const Group& group) const;
  [[nodiscard]] Result<> set_condition(const Group& group, const Condition& condition, WallTime now) const;

  static const Json& leader_object(const Group& group);

  const kube::Client& client_;
  endpoint::Options options_;
  AddressOf address_of_;
  // These belong to the loop's one worker.
  Histories histories_;
  // By the leader's uid.
  std::map<std::string, SeenOutlook> outlooks_;
  std::map<std::string, WallTime> first_tries_;
  // When the leaders that its group last displaced are to be deleted.
  std::map<std::string, WallTime> displaced_due_;
  // The uids of leaders that have been released, or deleted or displaced, though the cache does not show it yet.
  std::set<std::string> released_;
  std::set<std::string> dismissed_;
  // Empty while there is no group, so that an operator without any watches nothing more.
  std::optional<RoomWatch> room_;

  kube::WorkQueue queue_;
  kube::Cache<Member> pods_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::group
