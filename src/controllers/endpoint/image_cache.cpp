#include "controllers/endpoint/image_cache.hpp"

#include "api/pod.hpp"
#include "controllers/endpoint/placement.hpp"

namespace davit::controllers::endpoint {
namespace {

// Its pods bear this alone, so that nothing takes them for replicas.
constexpr std::string_view image_cache_label = "davit.dev/image-cache";
constexpr std::int64_t idle_user = 65532;

const kube::Resource& image_cache_kind(const Options& options) {
  return options.has_nodes ? kube::daemon_sets : kube::pods;
}

ObjectKey image_cache_key(const Inputs& inputs) {
  return {inputs.endpoint.key.ns, api::dns_label_for(inputs.endpoint.key.name, "-image")};
}

Json pod_in_image(const Inputs& inputs, std::string_view script) {
  const Json container{{"name", "image"}, {"image", inputs.worker.image}, {"command", {"sh", "-c", script}}};
  Json spec{{"containers", Json::array({container})}, {"terminationGracePeriodSeconds", 1}};
  for (const std::string& secret : inputs.settings.pull_secrets) spec["imagePullSecrets"].push_back({{"name", secret}});
  return spec;
}

Json selector_for_nodes(const Strings& nodes) {
  Json terms = Json::array();
  for (const std::string& node : nodes) {
    const Json name{{"key", "metadata.name"}, {"operator", "In"}, {"values", Strings{node}}};
    terms.push_back({{"matchFields", Json::array({name})}});
  }
  // A term without requirements matches no node.
  if (terms.empty()) terms.push_back(Json::object());
  return {{"nodeSelectorTerms", terms}};
}

// It meets every Pod Security level, and holds no accelerator.
Json idle_pod(const Inputs& inputs, const std::optional<Strings>& nodes) {
  const api::NodeDemands demands = node_demands_of_any_role(inputs);
  Json spec = pod_in_image(inputs, "trap exit TERM; while sleep 86400 & wait $!; do :; done");
  spec.update({{"nodeSelector", {{"kubernetes.io/os", "linux"}}},
               {"automountServiceAccountToken", false},
               {"enableServiceLinks", false},
               {"securityContext", {{"runAsNonRoot", true}, {"seccompProfile", {{"type", "RuntimeDefault"}}}}}});
  if (!inputs.traits.assigns_users) spec["securityContext"]["runAsUser"] = idle_user;
  set_unless_empty(spec, "tolerations", demands.tolerations);
  set_unless_empty(spec, "serviceAccountName", inputs.kubernetes.service_account_name);
  if (const Json selector = nodes ? selector_for_nodes(*nodes) : demands.selector; !selector.is_null()) {
    place_at(spec, cache::required_nodes) = selector;
  }
  spec["containers"][0].update(
      {{"env", Json::array({{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "void"}}})},
       {"resources",
        {{"requests", {{"cpu", "1m"}, {"memory", "8Mi"}}}, {"limits", {{"cpu", "100m"}, {"memory", "32Mi"}}}}},
       {"securityContext", {{"allowPrivilegeEscalation", false}, {"capabilities", {{"drop", {"ALL"}}}}}}});
  return spec;
}

Condition image_cached(bool holds, std::string message) {
  return {"ImageCached", holds, holds ? "Pulled" : "Pending", std::move(message)};
}

Condition describe_daemon_set(const Json& set) {
  const std::int64_t wanted = integer_at(set, "status.desiredNumberScheduled");
  const bool is_seen = integer_at(set, "status.observedGeneration") >= integer_at(set, "metadata.generation");
  const std::int64_t done =
      is_seen ? std::min(integer_at(set, "status.numberReady"), integer_at(set, "status.updatedNumberScheduled")) : 0;
  if (is_seen && wanted == 0) return image_cached(false, "no node could run a replica");
  const std::string count = fmt::format("the image is on {} of {}", done, counted(wanted, "node"));
  if (done > 0 && done == wanted) return image_cached(true, count);
  return image_cached(false,
                      fmt::format("{}; `kubectl describe daemonset {}` and its pods say more", count, name_of(set)));
}

Condition describe_puller(const api::Pod& pod) {
  if (pod.status.phase == "Succeeded") return image_cached(true, "the image is on this machine");
  return image_cached(false,
                      fmt::format("the pod {}, which pulls it, is {}", pod.metadata.key.name, api::status_word(pod)));
}

}  // namespace

Json render_image_cache(const Inputs& inputs, const std::optional<Strings>& nodes) {
  const Json labels{{image_cache_label, api::label_value_for(inputs.endpoint.key.name)}};
  Json spec;
  if (inputs.options.has_nodes) {
    spec = {{"selector", {{"matchLabels", labels}}},
            {"updateStrategy", {{"rollingUpdate", {{"maxUnavailable", "100%"}}}}},
            {"revisionHistoryLimit", 1},
            {"template", {{"metadata", {{"labels", labels}}}, {"spec", idle_pod(inputs, nodes)}}}};
  } else {
    spec = pod_in_image(inputs, "true");
    spec["restartPolicy"] = "OnFailure";
  }
  return child_of(inputs.metadata, image_cache_kind(inputs.options), image_cache_key(inputs),
                  {{"metadata", {{"labels", labels}}}, {"spec", spec}});
}

ImageCaches::ImageCaches(const kube::Client& client, const Options& options, const cache::ModelCacheIndex* cache_index,
                         std::function<void(const api::ObjectMeta&)> on_change)
    : client_(client),
      cache_index_(cache_index),
      children_(client, image_cache_kind(options), {.ns = options.ns, .labels = std::string(image_cache_label)},
                std::move(on_change)) {}

Result<std::optional<Condition>> ImageCaches::ensure(const Inputs& inputs) {
  if (!inputs.model_cache.caches_image) {
    TRY(children_.remove(image_cache_key(inputs), inputs.metadata));
    return std::nullopt;
  }
  const Result<Condition> applied = apply(inputs);
  if (applied) return *applied;
  if (applied.error().retryable()) return fail(applied.error());
  return Condition{"ImageCached", false, "Failed", applied.error().text()};
}

std::optional<Strings> ImageCaches::nodes_for(const Inputs& inputs) const {
  const api::NodeDemands demands = node_demands_of_any_role(inputs);
  if (cache_index_ == nullptr || demands.resources.empty() || !demands.selector.is_null()) return std::nullopt;
  Strings names;
  for (const api::NodePtr& node : cache_index_->nodes()) {
    if (demands.are_met_by(*node)) names.push_back(node->metadata.key.name);
  }
  std::ranges::sort(names);
  return names;
}

Result<Condition> ImageCaches::apply(const Inputs& inputs) {
  const bool has_nodes = inputs.options.has_nodes;
  const std::optional<Strings> nodes = nodes_for(inputs);
  kube::Object live = TRY(children_.find(image_cache_key(inputs), inputs.metadata));
  Json wanted = render_image_cache(inputs, nodes);
  // Few namespaces change what is wanted, so theirs is read only when it seems out of date.
  if (has_nodes && !children_.is_current(wanted, live)) {
    Inputs complete = inputs;
    complete.traits = TRY(ClusterTraits::read(client_, inputs.endpoint.key.ns));
    wanted = render_image_cache(complete, nodes);
  }
  if (!children_.is_current(wanted, live)) {
    // A pod cannot be changed.
    if (live && !has_nodes) {
      TRY(children_.remove(key_of(wanted), inputs.metadata));
      return image_cached(false, "waiting for the pod that pulled the earlier image to go");
    }
    live = TRY(children_.write(wanted, live));
  }
  return has_nodes ? describe_daemon_set(*live) : describe_puller(api::Pod::read(*live));
}

}  // namespace davit::controllers::endpoint
