#include "gateway/discovery/route_table_publisher.hpp"

#include "base/log.hpp"
#include "gateway/upstream/adapters.hpp"

namespace davit::gateway {
namespace {

// SGLang's decoder can do nothing without a prefill replica of its revision. Left out, it is as one that is starting:
// requests go to another revision or to a fallback, or are held.
void withhold_lone_decoders(RouteTableBuilder::PoolUpdate& change) {
  std::set<std::uint64_t> revisions;
  for (const PoolMember& member : change.prefill_members) {
    for (const auto& replica : member.replicas) revisions.insert(replica->revision);
  }
  for (PoolMember& member : change.members) {
    std::erase_if(member.replicas, [&](const auto& replica) {
      return replica->spec.transfer.protocol == api::TransferProtocol::sglang && !revisions.contains(replica->revision);
    });
  }
}

}  // namespace

void RouteTablePublisher::publish(RouteTableBuilder builder) {
  std::set<std::string> conflicts = builder.resolve_claims();
  for (const std::string& conflict : conflicts) {
    if (!conflicts_.contains(conflict)) log::warning("{}", conflict);
  }
  conflicts_ = std::move(conflicts);

  for (auto& [pool, change] : builder.updates) update(std::move(change));
  for (const auto& [id, earlier] : std::exchange(pools_, builder.table.pools_by_id)) {
    if (const auto kept = pools_.find(id); kept == pools_.end() || kept->second != earlier) update(*earlier, {}, {});
  }
  // A gateway that is starting must not deny a model only because it has yet to hear of it.
  if (!builder.is_complete && !current()) return;
  output_.routes.set(std::move(builder.table));
  output_.new_routes.notify();
}

void RouteTablePublisher::update(RouteTableBuilder::PoolUpdate change) {
  const Backend& backend = change.backend;
  Pool::Options options{.max_held = output_.settings.max_held};
  options.routing.strategy = backend.policy->strategy;
  options.routing.overdue_after = output_.settings.queue_timeout / 2;
  options.routing.first_token_target = backend.endpoint->first_token_target;
  if (backend.prefill_pool) {
    withhold_lone_decoders(change);
    const EndpointPtr split = change.prefill_members.empty() ? backend.endpoint : change.prefill_members[0].endpoint;
    update(*backend.prefill_pool, options, std::move(change.prefill_members));
    options.routing.token_gap_target = split->token_gap_target;
  }
  update(*backend.pool, options, std::move(change.members));
}

void RouteTablePublisher::update(Pool& pool, const Pool::Options& options, std::vector<PoolMember> members) {
  pool.under_lock([&] { declare_adapters(members); });
  pool.update(options, std::move(members));
  replicas_.retire_unwanted(pool);
}

}  // namespace davit::gateway
