#include "cli/daemons/local_caches.hpp"

#include "cli/support/api_options.hpp"

namespace davit::cli {

LocalCaches::LocalCaches(const kube::Client& client, const fs::path& root)
    : cache_index_(client, false, std::string(system_namespace)),
      subscription_(cache_index_.subscribe(
          [this](const controllers::cache::ModelCacheIndex::Change& /*change*/) { needed_.notify(); })),
      starter_([this, &client, root](const std::stop_token& stop) {
        const std::stop_callback wake(stop, [this] { needed_.close(); });
        const auto is_needed = [&] {
          return path_exists(root) || !cache_index_.caches().all().empty() || !cache_index_.groups().all().empty();
        };
        for (std::uint64_t rings = 0; !is_needed();) {
          if (!needed_.wait(rings, Clock::now() + 1h)) return;
        }
        const std::string ns(system_namespace);
        controller_ = std::make_unique<controllers::cache::Controller>(
            client,
            controllers::cache::Options{.agent_namespace = ns, .grants = api::Grants::all(), .has_nodes = false},
            cache_index_);
        agent_ = std::make_unique<agent::Agent>(
            client, agent::Options{.node = std::string(api::local_node), .root = root, .ns = ns, .is_only_node = true},
            std::nullopt);
        has_started_ = true;
      }) {}

}  // namespace davit::cli
