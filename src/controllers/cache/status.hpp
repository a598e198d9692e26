// What is said about a cache and a node group, from what their nodes report.
#pragma once

#include "api/cache_user.hpp"
#include "api/local_model_node.hpp"

namespace davit::controllers::cache {

struct NodeState {
  bool is_ready = false;
  // May be null.
  std::shared_ptr<const api::LocalModelNode> local;
};
using NodeStates = std::map<std::string, NodeState>;

struct Observed {
  // The group through which each node gets its copy.
  StringMap placement;
  Strings missing_groups;
  // Services, Deployments and pods that mount it.
  std::vector<api::CacheUserPtr> users;
  std::string refusal;
  // Why a claim could not be made.
  std::string claim_error;
  // Says what the copies do without; empty if nothing.
  std::string left_out;
};

// A sentence for `get` and for Events.
struct Summary {
  std::string reason;
  std::string message;
  bool is_warning = false;
};

// As in api::copy_state, whether or not the node is ready.
std::string state_on(const NodeState& node, const api::ModelCache& cache);

Json render_status(const api::ModelCache& cache, const Observed& observed, const NodeStates& nodes);
Summary summarise(const api::LocalModelCache& cache, const Observed& observed, const NodeStates& nodes);
// Null until a member has reported.
Json render_group_status(const std::string& group, const Strings& members, const NodeStates& nodes);

}  // namespace davit::controllers::cache
