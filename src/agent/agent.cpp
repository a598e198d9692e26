#include "agent/agent.hpp"

#include "agent/copy_usage.hpp"
#include "agent/peer_routes.hpp"
#include "base/log.hpp"

namespace davit::agent {
namespace {

constexpr Duration progress_interval = 2s;
// For what no watch reports: free space, and pods that have gone.
constexpr Duration idle_interval = 30s;
constexpr Duration removal_interval = 3s;

std::string cache_term(const ObjectKey& cache) { return "cache " + cache.text(); }
std::string copy_term(const std::string& copy) { return "copy " + copy; }

Strings index_cache(const api::LocalModelCache& cache) {
  return {cache_term(cache.metadata.key), copy_term(cache.spec.copy_name())};
}

// Of caches that share a copy, the one whose credentials are used: a cluster's before a namespace's.
auto precedence(const Assignment& assignment) {
  return std::tuple(!assignment.credentials || !assignment.credentials->refusal.empty(), assignment.cache.key);
}

}  // namespace

Agent::Agent(const kube::Client& client, Options options, std::optional<PeerListener> peer_listener)
    : client_(client),
      options_(std::move(options)),
      blank_report_(peer_listener ? api::NodeReport{peer_listener->url, peer_listener->certificate}
                                  : api::NodeReport()),
      local_node_(client, kube::local_model_nodes,
                  {.query = {.fields = "metadata.name=" + options_.node}, .on_change = enqueue()}),
      caches_(client, kube::model_cache_kinds, {.on_change = enqueue(), .index = index_cache}),
      groups_(client, kube::node_groups, {.on_change = enqueue()}),
      credentials_(client, kube::secrets,
                   {.query = {options_.ns, std::string(api::copy_label)}, .on_change = enqueue()}),
      listings_(client, options_.ns, enqueue()),
      context_{client, options_, listings_, [this] { queue_.add({}); }},
      loop_(queue_,
            {.name = "the node's models",
             .caches = informers(),
             .reconcile = [this](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) { return reconcile(); }}) {
  if (peer_listener) {
    server_.emplace(std::move(peer_listener->listener), std::bind_front(serve_peer, std::cref(options_)),
                    http::ServerOptions{.tls = peer_listener->tls, .max_body_bytes = 0, .max_connections = 128});
  }
  if (!ModelCopy::find_all(options_.root).empty()) queue_.add({});
}

std::vector<const kube::Informer*> Agent::informers() const {
  std::vector<const kube::Informer*> all = caches_.informers();
  all.insert(all.end(), {&local_node_, &groups_, &credentials_, &listings_.cache()});
  return all;
}

Result<> Agent::reconcile() {
  const auto stored = local_node_.get({.name = options_.node});
  const api::LocalModelNode node = stored ? *stored : api::LocalModelNode();
  Assignments wanted;
  std::multimap<std::string, ObjectKey> caches_of_copy;
  for (const api::LocalModelNode::Model& model : node.models) {
    const std::optional<Assignment> assignment = assignment_for(model);
    if (!assignment) continue;
    const std::string copy = assignment->cache.copy_name();
    caches_of_copy.emplace(copy, assignment->cache.key);
    Assignment& chosen = wanted.try_emplace(copy, *assignment).first->second;
    const bool all_files = chosen.cache.all_files || assignment->cache.all_files;
    if (precedence(*assignment) < precedence(chosen)) chosen = *assignment;
    chosen.cache.all_files = all_files;
  }

  Report report{blank_report_};
  for (const auto& [copy, cache] : caches_of_copy) sync_and_report(cache, wanted.at(copy), node, report);
  syncers_.sweep();
  Result<> removed = remove_unwanted(wanted);

  for (const auto& group : groups_.all()) report.details.groups[group->name()] = context_.reservations.usage_of(*group);
  report.details.has_copies = !wanted.empty() || !ModelCopy::find_all(options_.root).empty();
  report_.set(report);
  if (stored) {
    const bool is_downloading = std::ranges::any_of(
        report.states, [](const auto& entry) { return entry.second.ends_with(api::copy_state::downloading); });
    queue_.add({}, is_downloading ? progress_interval : idle_interval);
    TRY(write(node, report));
  }
  return removed;
}

void Agent::sync_and_report(const ObjectKey& cache, const Assignment& assignment, const api::LocalModelNode& node,
                            Report& report) {
  const std::string copy = assignment.cache.copy_name();
  const std::string name = cache.text();
  CacheSyncer& syncer = syncers_.get(copy, context_, std::bind_front(&Agent::copy_states_of, this, copy), assignment);
  syncer.assign(assignment);
  // After a restart, what was last reported stands until the syncer has looked.
  if (const std::optional<CacheSyncer::Status> status = syncer.status()) {
    report.details.models[name] = status->details;
    report.states[name] = fmt::format("Model{}", status->state);
  } else if (node.report.models.contains(name)) {
    report.details.models[name] = node.report.models.at(name);
    report.states[name] = value_of(node.model_status, name);
  }
}

std::optional<Assignment> Agent::assignment_for(const api::LocalModelNode::Model& model) const {
  const auto cache = caches_.find(cache_term(model.cache));
  const auto group = groups_.get({.name = model.group});
  if (cache.empty() || !group) return std::nullopt;
  Assignment assignment{cache.front()->spec, group->name(), group->limit};

  const kube::Object credentials = credentials_.get({options_.ns, assignment.cache.credentials_secret()});
  // Credentials that were written for an earlier cache of this name are not this one's.
  if (credentials && label_of(*credentials, api::copy_label) == assignment.cache.copy_name()) {
    assignment.credentials = api::DownloadCredentials::read(*credentials);
  }
  if (!options_.is_only_node && group->root != options_.root) {
    assignment.problem = fmt::format(
        "the group {} has its volume at \"{}\", and the agent keeps models in {}; "
        "make its local.path and the chart's cache.path the same",
        group->name(), group->root.native(), options_.root.native());
  }
  return assignment;
}

StringMap Agent::copy_states_of(const std::string& copy) const {
  StringMap copy_states;
  if (options_.token_file.empty()) return copy_states;
  for (const auto& cache : caches_.find(copy_term(copy))) {
    for (const auto& [node, state] : cache->status.copy_states) copy_states[node] = state;
  }
  return copy_states;
}

// The details go first, since they say which copy a state speaks of.
Result<> Agent::write(const api::LocalModelNode& node, const Report& report) {
  const bool has_news = report.states != node.model_status;
  const std::string details = report.details.text();
  api::RawObject latest = node.stored;
  if (details != node.metadata.annotation(api::NodeReport::annotation)) {
    // Each write comes back as a change, which would bring the next figure at once.
    if (!has_news && Clock::now() < reported_at_ + progress_interval / 2) {
      queue_.add({}, progress_interval / 2);
      return {};
    }
    const Json patch{{"metadata", {{"annotations", {{api::NodeReport::annotation, details}}}}}};
    latest = api::RawObject::read(TRY(client_.merge_patch(kube::local_model_nodes, node.metadata.key, patch)));
    reported_at_ = Clock::now();
  }
  if (!has_news) return {};
  TRY(client_.replace(kube::local_model_nodes, latest.with_status({{"modelStatus", report.states}}), "status"));
  return {};
}

Result<> Agent::remove_unwanted(const Assignments& wanted) {
  for (const ModelCopy& copy : ModelCopy::find_all(options_.root)) {
    // The caches have a say too, so that a LocalModelNode that is deleted by mistake costs no weights.
    const auto lists_node = [&](const auto& cache) {
      return cache->stored.status().is_null() || cache->status.copy_states.contains(options_.node);
    };
    if (wanted.contains(copy.name()) || std::ranges::any_of(caches_.find(copy_term(copy.name())), lists_node)) continue;
    if (TRY(is_in_use(client_, options_, copy))) {
      queue_.add({}, removal_interval);
      continue;
    }
    log::info("removing {}", copy.files().native());
    copy.remove();
    context_.reservations.forget(copy);
  }
  return {};
}

std::string Agent::metrics() const {
  const std::shared_ptr<const Report> report = report_.get();

  return report ? write_metrics(*report, context_.received) : "";
}

}  // namespace davit::agent
