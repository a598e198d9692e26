#include "controllers/cache/status.hpp"

#include "base/quantity.hpp"

namespace davit::controllers::cache {
namespace {

namespace state = api::copy_state;

// Progress moves in steps, since each is a write and an Event.
constexpr std::uint64_t percent_step = 5;

api::NodeReport::Model details_on(const NodeState& node, const api::ModelCache& cache) {
  if (!node.local) return {};
  const auto& models = node.local->report.models;
  const auto found = models.find(cache.key.text());
  return found == models.end() ? api::NodeReport::Model() : found->second;
}

std::string and_others(const std::string& first, size_t count) {
  return count > 1 ? fmt::format("{} and {} more", first, count - 1) : first;
}

std::string format_quantity(std::uint64_t bytes) {
  std::string_view suffix;
  for (const std::string_view larger : {"Ki", "Mi", "Gi", "Ti"}) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    suffix = larger;
  }
  return fmt::format("{}{}", bytes, suffix);
}

Summary summarise_nodes(const api::ModelCache& cache, const Observed& observed, const NodeStates& nodes) {
  std::map<std::string, Strings, std::less<>> by_state;
  std::uint64_t done = 0;
  std::uint64_t total = 0;
  for (const auto& [name, group] : observed.placement) {
    const NodeState& node = nodes.at(name);
    const std::string reached = node.is_ready ? state_on(node, cache) : "NotReady";
    by_state[reached].push_back(name);
    if (reached != state::downloading) continue;
    done += details_on(node, cache).done;
    total += details_on(node, cache).total;
  }
  const auto first_in = [&](const Strings& names) { return details_on(nodes.at(names.front()), cache); };
  if (const auto failed = by_state.find(state::failed); failed != by_state.end()) {
    const Strings& names = failed->second;
    return {"DownloadFailed", fmt::format("{}: {}", and_others(names.front(), names.size()), first_in(names).message),
            true};
  }
  if (const auto busy = by_state.find(state::downloading); busy != by_state.end()) {
    const std::string where = "downloading to " + counted(std::ssize(busy->second), "node");
    for (const std::string& name : busy->second) {
      const std::string why = details_on(nodes.at(name), cache).message;
      if (!why.empty()) return {"RateLimited", fmt::format("{}; {} is {}", where, name, why)};
    }
    if (total == 0) return {"Downloading", where};
    return {"Downloading", fmt::format("{}: {}% of {}", where, done * 100 / total / percent_step * percent_step,
                                       format_bytes(first_in(busy->second).total))};
  }
  if (const auto waiting = by_state.find(state::pending); waiting != by_state.end()) {
    const Strings& names = waiting->second;
    const auto& local = nodes.at(names.front()).local;
    const bool has_run = local && !local->metadata.annotation(api::NodeReport::annotation).empty();
    const std::string why = has_run ? first_in(names).message : "if it does not start, `davit doctor` says why";
    return {"Pending", fmt::format("waiting for the agent on {}{}{}", and_others(names.front(), names.size()),
                                   why.empty() ? "" : ": ", why)};
  }
  const Strings& absent = by_state["NotReady"];
  const std::string held = "on " + counted(std::ssize(observed.placement) - std::ssize(absent), "node");
  if (absent.empty()) return {"Downloaded", observed.left_out.empty() ? held : held + "; " + observed.left_out};
  return {"NodeNotReady", fmt::format("{}; not ready: {}", held, and_others(absent.front(), absent.size())), true};
}

}  // namespace

std::string state_on(const NodeState& node, const api::ModelCache& cache) {
  const std::string reported = node.local ? value_of(node.local->model_status, cache.key.text()) : "";
  // The state of an earlier cache of this name says nothing about this one.
  const std::string copy = details_on(node, cache).copy;
  if (!reported.starts_with("Model") || (!copy.empty() && copy != cache.copy_name())) {
    return std::string(state::pending);
  }
  return reported.substr(std::string_view("Model").size());
}

Json render_status(const api::ModelCache& cache, const Observed& observed, const NodeStates& nodes) {
  Json status{{"copies", Json::object()}};
  const auto count = [&](const char* name) { status["copies"][name] = integer_at(status["copies"], name) + 1; };
  for (const auto& [name, group] : observed.placement) {
    const std::string reached = nodes.at(name).is_ready ? state_on(nodes.at(name), cache) : "NotReady";
    status["nodeStatus"][name] = "Node" + reached;
    count("total");
    if (reached == state::downloaded) count("available");
    if (reached == state::failed) count("failed");
  }
  for (const api::CacheUserPtr& user : observed.users) {
    const Json name{{"namespace", user->metadata.key.ns}, {"name", user->metadata.key.name}};
    if (user->metadata.kind == "InferenceService") status["inferenceServices"].push_back(name);
    if (user->metadata.kind == "LLMInferenceService") status["llmInferenceServices"].push_back(name);
  }
  return status;
}

Summary summarise(const api::LocalModelCache& cache, const Observed& observed, const NodeStates& nodes) {
  if (cache.metadata.is_deleting() && !observed.users.empty()) {
    const api::ObjectMeta& user = observed.users.front()->metadata;
    return {"InUse", fmt::format("it is kept while the {} {} uses it", user.kind, user.key.text()), true};
  }
  if (!observed.missing_groups.empty()) {
    return {"GroupMissing", "there is no LocalModelNodeGroup " + join(observed.missing_groups, " or "), true};
  }
  if (!cache.annotation_error.empty()) return {"InvalidAnnotation", cache.annotation_error, true};
  if (!observed.refusal.empty()) return {"Refused", observed.refusal, true};
  if (!observed.claim_error.empty()) return {"ClaimFailed", observed.claim_error, true};
  if (observed.placement.empty()) return {"NoNodes", "no node has what its groups' nodeAffinity requires", true};
  return summarise_nodes(cache.spec, observed, nodes);
}

Json render_group_status(const std::string& group, const Strings& members, const NodeStates& nodes) {
  std::optional<api::NodeReport::Group> worst;
  for (const std::string& name : members) {
    if (!nodes.at(name).local) continue;
    const auto& groups = nodes.at(name).local->report.groups;
    const auto use = groups.find(group);
    if (use == groups.end()) continue;
    const api::NodeReport::Group so_far = worst.value_or(use->second);
    worst = {std::max(so_far.used, use->second.used), std::min(so_far.available, use->second.available)};
  }
  if (!worst) return nullptr;
  return {{"used", format_quantity(worst->used)}, {"available", format_quantity(worst->available)}};
}

}  // namespace davit::controllers::cache
