#include "controllers/endpoint/kv_cache.hpp"

#include <algorithm>
#include <cmath>

#include "base/pattern.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "engines/flags.hpp"
#include "engines/transfer.hpp"

namespace davit::controllers::endpoint {
namespace {

using engines::connector_flag;

// The rest is for the engine itself, and for weights on their way to the GPU.
constexpr double share_of_memory = 0.25;
constexpr double gibibyte = 1 << 30;
constexpr double mebibyte = 1 << 20;
// HyperPod's tiered storage runs on every node, and passes entries through this segment of shared memory.
constexpr std::string_view segment = "ai_toolkit_cache";

class KvCachePlanner {
 public:
  KvCachePlanner(const Inputs& inputs, const api::KvCacheSpec& spec)
      : inputs_(inputs), spec_(spec), command_line_(command_line_of(inputs.worker)) {}

  KvCachePlan plan() && {
    const std::string engine = engines::engine_of(command_line_);
    const std::string text = inputs_.worker.image + ' ' + join(command_line_, " ");
    if (engine.empty() && matches_pattern(text, R"(llama-server|llama\.cpp)")) {
      plan_llama();
    } else if (!spec_.enable_l1_cache && !spec_.enable_l2_cache && spec_.cache_config_file.empty()) {
      configured_.emplace_back("no tier is enabled");
    } else if (engine == "vllm" || (engine.empty() && matches_pattern(text, "vllm|lmcache"))) {
      plan_vllm(!engine.empty());
    } else {
      shortfalls_.emplace_back("Davit sets up tiers for vLLM and llama.cpp, and this engine is not known to be either");
    }
    const bool is_whole = shortfalls_.empty();
    std::ranges::move(configured_, std::back_inserter(shortfalls_));
    plan_.condition = {"KvCacheConfigured", is_whole, is_whole ? "Configured" : "TierNotUsable",
                       join(shortfalls_, "; ")};
    return std::move(plan_);
  }

 private:
  void set(std::string_view name, const std::string& value) {
    plan_.environment.push_back({{"name", name}, {"value", value}});
  }

  // Its limit, or else its request; zero if it has neither.
  [[nodiscard]] double amount_of(std::string_view resource) const {
    const api::ResourceRequirements& resources = inputs_.worker.resources;
    return api::amount_of(resources.limits.contains(resource) ? resources.limits : resources.requests, resource);
  }

  void plan_llama() {
    const double size = std::ceil(amount_of("memory") * share_of_memory / mebibyte);
    if (!spec_.enable_l1_cache || size > 0) {
      set("LLAMA_ARG_CACHE_RAM", fmt::format("{:.0f}", spec_.enable_l1_cache ? size : 0));
    }
    configured_.emplace_back(spec_.enable_l1_cache ? "L1 is llama.cpp's prompt cache in RAM"
                                                   : "llama.cpp's prompt cache in RAM is off");
    if (spec_.enable_l2_cache) shortfalls_.emplace_back("llama.cpp has no L2");
    if (!spec_.cache_config_file.empty()) shortfalls_.emplace_back("llama.cpp reads no cacheConfigFile");
  }

  void plan_vllm(bool is_direct) {
    const Json connector{{"kv_connector", "LMCacheConnectorV1"}, {"kv_role", "kv_both"}};
    const std::string flag = fmt::format("{}={}", connector_flag, to_text(connector));
    if (engines::mentions(command_line_, connector_flag)) {
      configured_.push_back(fmt::format("the worker's own {} holds", connector_flag));
    } else if (inputs_.is_split()) {
      plan_.connector = connector;
    } else if (is_direct) {
      plan_.arguments.push_back(flag);
    } else {
      shortfalls_.push_back(fmt::format("vLLM is started through another program, so pass it {} yourself", flag));
    }
    // Entries are found by Python's hash of their tokens, which otherwise differs in each process.
    set("PYTHONHASHSEED", "0");
    if (!spec_.cache_config_file.empty()) return plan_file(spec_.cache_config_file);

    set("LMCACHE_CHUNK_SIZE", "256");
    set("LMCACHE_LOCAL_CPU", spec_.enable_l1_cache ? "true" : "false");
    // Each GPU's worker takes this much. Without L1, it is still the buffer that L2 is read into.
    double gpus = 1;
    for (const auto& [resource, count] : inputs_.accelerators()) gpus = std::max(gpus, count);
    const double size = amount_of("memory") * share_of_memory / gpus / gibibyte;
    if (size > 0) set("LMCACHE_MAX_LOCAL_CPU_SIZE", fmt::format("{:.4g}", size));
    if (spec_.enable_l1_cache) configured_.emplace_back("L1 is LMCache's in RAM");
    if (spec_.enable_l2_cache) plan_l2();
  }

  void plan_l2() {
    const std::string& backend = spec_.l2_backend;
    const std::string& url = spec_.l2_local_url;
    if (backend.empty()) {
      shortfalls_.emplace_back("L2 needs an l2CacheSpec");
    } else if (backend == "redis") {
      set("LMCACHE_REMOTE_URL", url.contains("://") ? url : "redis://" + url);
      configured_.emplace_back("L2 is Redis");
    } else if (!inputs_.options.has_nodes) {
      shortfalls_.emplace_back("tieredstorage is a service of HyperPod's nodes; use redis");
    } else {
      const std::string path = fmt::format("/dev/shm/{}", segment);
      plan_.environment.push_back(
          {{"name", "NODE_IP"}, {"valueFrom", {{"fieldRef", {{"fieldPath", "status.hostIP"}}}}}});
      set("LMCACHE_REMOTE_URL",
          fmt::format("sagemaker-hyperpod://{}:9200", inputs_.options.is_ipv6 ? "[$(NODE_IP)]" : "$(NODE_IP)"));
      set("LMCACHE_EXTRA_CONFIG",
          to_text({{"sagemaker_hyperpod_bucket", "lmcache"}, {"sagemaker_hyperpod_shared_memory_name", segment}}));
      configured_.emplace_back("L2 is the node's tiered storage");
      if (std::ranges::count(inputs_.settings.mounts, path, &api::VolumeMount::mount_path) > 0) return;
      plan_.volumes.push_back({{"name", api::tiered_volume}, {"hostPath", {{"path", path}, {"type", "File"}}}});
      plan_.mounts.push_back({{"name", api::tiered_volume}, {"mountPath", path}});
    }
  }

  // The user's volume that lists the file's name, or else the only one that may hold it; empty if there is neither.
  [[nodiscard]] std::string volume_with(const std::string& name) const {
    Strings candidates;
    for (const api::Volume& volume : inputs_.kubernetes.volumes) {
      if (std::ranges::count(volume.item_paths, name) > 0) return volume.name;
      const bool is_free =
          volume.name != inputs_.endpoint.volume && api::find_named(inputs_.settings.mounts, volume.name) == nullptr;
      if (is_free && volume.is_config_map_or_secret && volume.item_paths.empty()) candidates.push_back(volume.name);
    }
    return candidates.size() == 1 ? candidates.front() : "";
  }

  void plan_file(const std::string& file) {
    set("LMCACHE_CONFIG_FILE", file);
    const auto holds_file = [&](const std::string& place) {
      return file == place || file.starts_with((fs::path(place) / "").native());
    };
    const bool is_mounted = holds_file(inputs_.endpoint.mount_path) ||
                            std::ranges::any_of(inputs_.settings.mounts, holds_file, &api::VolumeMount::mount_path);
    const std::string name = fs::path(file).filename();
    const std::string volume = is_mounted || !file.starts_with('/') ? "" : volume_with(name);
    if (!volume.empty()) {
      plan_.mounts.push_back({{"name", volume}, {"mountPath", file}, {"subPath", name}, {"readOnly", true}});
    }
    const std::string_view doubt = is_mounted || !volume.empty() ? "" : ", which no volume holds, so the image must";
    configured_.push_back(fmt::format("LMCache takes all its settings from {}{}", file, doubt));
  }

  const Inputs& inputs_;
  const api::KvCacheSpec& spec_;
  Strings command_line_;
  KvCachePlan plan_;
  Strings configured_;
  Strings shortfalls_;
};

}  // namespace

KvCachePlan plan_kv_cache(const Inputs& inputs) {
  return inputs.kv_cache ? KvCachePlanner(inputs, *inputs.kv_cache).plan() : KvCachePlan();
}

}  // namespace davit::controllers::endpoint
