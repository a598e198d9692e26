#include "controllers/endpoint/caching.hpp"

#include "base/pattern.hpp"
#include "controllers/endpoint/placement.hpp"
#include "controllers/endpoint/weights_plan.hpp"
#include "weights/archive.hpp"

namespace davit::controllers::endpoint {

std::string_view why_uncacheable(const Inputs& inputs) {
  if (engine_downloads(inputs)) return "the engine downloads the model itself; point it at $(MODEL_PATH)";
  if (!is_fetched(inputs)) return "only huggingface and s3 sources are cached, and this one is mounted";
  if (has_users_volume(inputs) || has_own_loader(inputs)) return "the weights go to a volume of yours";
  return inputs.metadata.annotations.contains(api::no_cache_annotation) ? "an annotation turns caches off" : "";
}

std::optional<cache::Match> find_cache(const cache::ModelCacheIndex& cache_index, const Inputs& inputs,
                                       const RolloutState& rollout, bool needs_copy) {
  if (!why_uncacheable(inputs).empty()) return std::nullopt;
  const auto match_for = [&](const Inputs& role) {
    return cache_index.match({.user = inputs.metadata,
                              .uri = source_uri(inputs.endpoint.source),
                              .current = cache::CurrentMount::of_template(inputs.metadata.key.ns, rollout.wanted),
                              .needs_copy = needs_copy,
                              .node_selector = at(render_placement(role), cache::required_nodes),
                              .weight_filter = filter_for(role),
                              .own_cache = inputs.own_cache});
  };
  std::optional<cache::Match> match = match_for(inputs);
  // Both roles mount it, which confines them to its group's nodes. Pods that have it already are not moved.
  if (match && inputs.is_split()) {
    Inputs prefill = with_role(inputs, api::Role::prefill);
    prefill.cache = match;
    const std::optional<cache::Match> other =
        rollout.wanted_revision() == revision_of(prefill) ? match : match_for(prefill);
    if (!other || other->cache.key != match->cache.key || other->group != match->group) return std::nullopt;
  }
  // An archive among other files is cached as it is, where the endpoint would unpack it.
  return match && !weights::is_archive_name(match->rest) && stays_inside(match->rest) ? match : std::nullopt;
}

std::string folder_within(const std::string& rest) {
  // Folders have dots in their names too, so only the endings that weights have mark a file.
  const bool is_file = matches_pattern(rest, R"(\.(gguf|ggml|safetensors|bin|pt|pth|ckpt|onnx|llamafile|nemo|json)$)");
  const size_t glob = rest.find_first_of(weights::glob_characters);
  if (!is_file && glob == std::string::npos) return rest;
  const size_t slash = rest.rfind('/', glob);
  return slash == std::string::npos ? "" : rest.substr(0, slash);
}

}  // namespace davit::controllers::endpoint
