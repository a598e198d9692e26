// The pods of one replica, as they stand.
#pragma once

#include "api/group.hpp"

namespace davit::controllers::group {

// On a leader: how many groups in a row had failed before it.
inline constexpr std::string_view failures_annotation = "davit.dev/earlier-failures";

struct Group {
  // Null once it has gone and left workers behind.
  api::PodPtr leader;
  api::Pods workers;

  // The leader comes first.
  [[nodiscard]] api::Pods pods() const;
  [[nodiscard]] bool is_leaving() const;
  // Whether it is only a leader behind its scheduling gate.
  [[nodiscard]] bool is_alone() const { return !is_leaving() && !is_released() && workers.empty(); }

  // The rest need a leader.
  [[nodiscard]] std::int64_t size() const { return api::group_size_of(leader->metadata); }
  // Whether the leader is past its scheduling gate. Its workers are made before that.
  [[nodiscard]] bool is_released() const { return leader->metadata.label(api::group_label) == leader->metadata.uid; }
  [[nodiscard]] std::int64_t count_placed() const;
  // Whether all its pods have been ready together.
  [[nodiscard]] bool is_formed() const { return leader->status.conditions.is_true(api::group_condition); }
  // Equal for groups of one template, which are likely to fare alike.
  [[nodiscard]] std::string lineage() const;
  [[nodiscard]] std::int64_t earlier_failures() const;
  // What each of its pods asks of a node.
  [[nodiscard]] api::ResourceList demands() const;
};

// Oldest first. `pods` are leaders and workers.
std::vector<Group> gather_groups(const api::Pods& pods);

}  // namespace davit::controllers::group
