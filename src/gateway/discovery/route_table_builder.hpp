// A route table in the making, and the rule that settles whose a model's name is.
#pragma once

#include "api/pool.hpp"
#include "gateway/upstream/route_table.hpp"

namespace davit::gateway {

class RouteTableBuilder {
 public:
  // A name goes to the strongest claim, and among equals to the earliest.
  enum class Precedence : std::uint8_t {
    declared,
    // Only an engine's word.
    adapter,
    // Of a pool that has no pods, and nothing to bring any.
    unavailable,
  };
  struct PoolUpdate {
    Backend backend;
    std::vector<PoolMember> members;
    // For its prefill pool.
    std::vector<PoolMember> prefill_members;
  };

  // The first back end of a pool stands for it.
  void add(const Backend& backend, PoolMember member);
  // For a back end that has been added, and has a prefill pool.
  void add_prefill(const Backend& backend, PoolMember member);
  void claim(const std::string& model, const Backend& backend, WallTime since,
             Precedence precedence = Precedence::declared);
  // Fills in the table's names, and returns a line for each claim of a pool's that has lost, or has won over
  // another.
  std::set<std::string> resolve_claims();

  RouteTable table;
  std::map<const Pool*, PoolUpdate> updates;
  // What HTTPRoutes need to know of InferencePools.
  struct PoolFacts {
    std::shared_ptr<const api::InferencePool> spec;
    // Whether its pods are known to be no model servers.
    bool is_ordinary = false;
    // If so, the names of those that have shown it.
    std::set<std::string> ordinary_pods;
  };
  std::map<ObjectKey, PoolFacts> pools;
  // False while some pod has yet to be listed, or some engine to be asked for its models.
  bool is_complete = true;

 private:
  struct Claim {
    std::string model;
    Backend backend;
    std::pair<Precedence, WallTime> rank;
  };

  std::vector<Claim> claims_;
};

}  // namespace davit::gateway
