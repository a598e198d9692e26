#include "agent/agent.hpp"

#include "agent/copy_usage.hpp"
#include "agent/peer_routes.hpp"
#include "base/log.hpp"
#include "base/metrics.hpp"

namespace davit::agent {
namespace {

constexpr Duration progress_interval = 2s;
// For what no watch reports: free space, and pods that have gone.
constexpr Duration idle_interval = 30s;
constexpr Duration removal_interval = 3s;
// A new one is made at every start.
constexpr Duration certificate_lifetime = 24h * 3650;

ObjectKey cache_of(const Json& entry) { return {text_at(entry, "namespace"), text_at(entry, "modelName")}; }

// Of caches that share a copy, the one whose credentials are used: a cluster's before a namespace's.
auto precedence(const Assignment& assignment) {
  return std::tuple(!assignment.credentials || !assignment.credentials->refusal.empty(), assignment.cache.key);
}

}  // namespace

Result<Post> Post::open(http::Listener listener, const std::string& host) {
  const http::Identity identity = TRY(http::make_self_signed({host}, certificate_lifetime));
  http::TlsContext tls = TRY(http::make_server_context(identity));
  std::string url = "https://" + http::Address{host, listener.address.port}.text();
  return Post{std::move(listener), std::move(url), identity.certificate, std::move(tls)};
}

Agent::Agent(const kube::Client& client, Options options, std::optional<Post> peer_listener)
    : client_(client),
      options_(std::move(options)),
      blank_report_(peer_listener ? api::NodeReport{peer_listener->url, peer_listener->certificate}
                                  : api::NodeReport()),
      local_node_(client, kube::local_model_nodes, watch_options({.fields = "metadata.name=" + options_.node})),
      caches_(client, kube::model_cache_kinds,
              {.on_change = watch_options().on_change,
               .index =
                   [](const Json& cache) {
                     return Strings{api::read_cache(cache).copy_name(), '/' + key_of(cache).text()};
                   },
               .trim = drop_last_applied}),
      groups_(client, kube::node_groups, watch_options()),
      credentials_(client, kube::secrets, watch_options({options_.ns, std::string(api::copy_label)})),
      listings_(client, options_.ns, watch_options().on_change),
      context_{client, options_, listings_, [this] { queue_.add({}); }},
      loop_(queue_,
            {.name = "the node's models",
             .caches = all_caches(),
             .reconcile = [this](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) { return reconcile(); }}) {
  if (peer_listener) {
    server_.emplace(std::move(peer_listener->listener), std::bind_front(serve_peer, std::cref(options_)),
                    http::ServerOptions{.tls = peer_listener->tls, .max_body_bytes = 0, .max_connections = 128});
  }
  if (!ModelCopy::find_all(options_.root).empty()) queue_.add({});
}

kube::Cache::Options Agent::watch_options(kube::Query query) {
  return {.query = std::move(query), .on_change = [this](const Json& /*object*/) { queue_.add({}); }};
}

std::vector<const kube::Cache*> Agent::all_caches() const {
  std::vector<const kube::Cache*> all = caches_.caches();
  all.insert(all.end(), {&local_node_, &groups_, &credentials_, &listings_.cache()});
  return all;
}

Result<> Agent::reconcile() {
  const kube::Object stored = local_node_.get({.name = options_.node});
  const Json own = stored ? *stored : Json();
  std::map<std::string, Assignment> wanted;
  std::multimap<std::string, ObjectKey> caches_of_copy;
  for (const Json& entry : list_at(own, "spec.localModels")) {
    const std::optional<Assignment> assignment = assignment_for(entry);
    if (!assignment) continue;
    const std::string copy = assignment->cache.copy_name();
    caches_of_copy.emplace(copy, assignment->cache.key);
    Assignment& chosen = wanted.try_emplace(copy, *assignment).first->second;
    const bool all_files = chosen.cache.all_files || assignment->cache.all_files;
    if (precedence(*assignment) < precedence(chosen)) chosen = *assignment;
    chosen.cache.all_files = all_files;
  }

  Report report{blank_report_};
  bool is_busy = false;
  for (const auto& [copy, key] : caches_of_copy) {
    CacheSyncer& syncer =
        syncers_.get(copy, context_, std::bind_front(&Agent::copy_states_of, this, copy), wanted.at(copy));
    syncer.assign(wanted.at(copy));
    // After a restart, what was last reported stands until the syncer has looked.
    if (const std::optional<CacheSyncer::Status> status = syncer.status()) {
      report.details.models[key.text()] = status->details;
      report.states[key.text()] = fmt::format("Model{}", status->state);
      is_busy = is_busy || status->state == api::copy_state::downloading;
    } else if (const api::NodeReport before = api::NodeReport::read(own); before.models.contains(key.text())) {
      report.details.models[key.text()] = before.models.at(key.text());
      report.states[key.text()] = text_at(member(at(own, "status.modelStatus"), key.text()));
    }
  }
  syncers_.end_round();
  const Result<> removed = remove_unwanted(wanted);

  for (const kube::Object& group : groups_.all()) {
    report.details.groups[name_of(*group)] = context_.reservations.usage_of(api::read_node_group(*group));
  }
  report_.set(report);
  if (stored) {
    queue_.add({}, is_busy ? progress_interval : idle_interval);
    TRY(write(own, report));
  }
  return removed;
}

std::optional<Assignment> Agent::assignment_for(const Json& entry) const {
  const std::vector<kube::Object> cache = caches_.find('/' + cache_of(entry).text());
  const kube::Object stored_group = groups_.get({.name = text_at(entry, "nodeGroup")});
  if (cache.empty() || !stored_group) return std::nullopt;
  const api::NodeGroup group = api::read_node_group(*stored_group);
  Assignment assignment{api::read_cache(*cache.front()), group.name, group.limit};

  const kube::Object credentials = credentials_.get({options_.ns, assignment.cache.credentials_secret()});
  // Credentials that were written for an earlier cache of this name are not this one's.
  if (credentials && label_of(*credentials, api::copy_label) == assignment.cache.copy_name()) {
    assignment.credentials = api::DownloadCredentials::read(*credentials);
  }
  if (!options_.is_only_node && group.root != options_.root) {
    assignment.fault = fmt::format(
        "the group {} has its volume at \"{}\", and the agent keeps models in {}; "
        "make its local.path and the chart's cache.path the same",
        group.name, group.root.native(), options_.root.native());
  }
  return assignment;
}

StringMap Agent::copy_states_of(const std::string& copy) const {
  StringMap copy_states;
  if (options_.token_file.empty()) return copy_states;
  for (const kube::Object& cache : caches_.find(copy)) {
    for (const auto& [node, state] : members_at(*cache, "status.nodeStatus")) {
      if (text_at(state).starts_with("Node"))
        copy_states[node] = text_at(state).substr(std::string_view("Node").size());
    }
  }
  return copy_states;
}

// The details go first, since they say which copy a state speaks of.
Result<> Agent::write(const Json& object, const Report& report) {
  const bool has_news = report.states != string_map_at(object, "status.modelStatus");
  const std::string details = report.details.text();
  Json updated = object;
  if (details != annotation_of(object, api::NodeReport::annotation)) {
    // Each write comes back as a change, which would bring the next figure at once.
    if (!has_news && Clock::now() < reported_at_ + progress_interval / 2) {
      queue_.add({}, progress_interval / 2);
      return {};
    }
    updated = TRY(client_.merge_patch(kube::local_model_nodes, key_of(object),
                                      {{"metadata", {{"annotations", {{api::NodeReport::annotation, details}}}}}}));
    reported_at_ = Clock::now();
  }
  if (!has_news) return {};
  updated["status"] = {{"modelStatus", report.states}};
  TRY(client_.replace(kube::local_model_nodes, updated, "status"));
  return {};
}

Result<> Agent::remove_unwanted(const std::map<std::string, Assignment>& wanted) {
  for (const ModelCopy& copy : ModelCopy::find_all(options_.root)) {
    // The caches have a say too, so that a LocalModelNode that is deleted by mistake costs no weights.
    const auto lists_node = [&](const kube::Object& cache) {
      const Json& nodes = at(*cache, "status.nodeStatus");
      return !cache->contains("status") || nodes.contains(options_.node);
    };
    if (wanted.contains(copy.name()) || std::ranges::any_of(caches_.find(copy.name()), lists_node)) continue;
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
  if (!report) return {};
  metrics::Page page;
  page.counter("davit_cache_received_bytes_total", "Bytes of models that this node has fetched.");
  page.sample({{"from", "origin"}}, static_cast<double>(context_.received.from_origin));
  page.sample({{"from", "peers"}}, static_cast<double>(context_.received.from_peers));
  page.gauge("davit_cache_state", "The state of a cache on this node, with its error or what it waits for.");
  for (const auto& [cache, model] : report->details.models) {
    page.sample({{"cache", cache}, {"state", value_of(report->states, cache)}, {"message", model.message}}, 1);
  }
  page.gauge("davit_cache_bytes", "How much of a cache's model has arrived, and its size.");
  for (const auto& [cache, model] : report->details.models) {
    page.sample({{"cache", cache}, {"part", "done"}}, static_cast<double>(model.done));
    page.sample({{"cache", cache}, {"part", "total"}}, static_cast<double>(model.total));
  }
  page.gauge("davit_cache_group_bytes", "A node group's space on this node.");
  for (const auto& [name, group] : report->details.groups) {
    page.sample({{"group", name}, {"part", "used"}}, static_cast<double>(group.used));
    page.sample({{"group", name}, {"part", "available"}}, static_cast<double>(group.available));
  }
  return page.text();
}

}  // namespace davit::agent
