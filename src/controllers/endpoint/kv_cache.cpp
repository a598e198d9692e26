#include "controllers/endpoint/kv_cache.hpp"

#include <algorithm>
#include <cmath>

#include "base/pattern.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "engines/flags.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr std::string_view connector_flag = "--kv-transfer-config";
// The rest is for the engine itself, and for weights on their way to the GPU.
constexpr double share_of_memory = 0.25;
constexpr double gibibyte = 1 << 30;
constexpr double mebibyte = 1 << 20;
// HyperPod's tiered storage runs on every node, and passes entries through this segment of shared memory.
constexpr std::string_view segment = "ai_toolkit_cache";

class Planner {
 public:
  explicit Planner(const Inputs& inputs)
      : inputs_(inputs),
        spec_(inputs.spec("kvCacheSpec")),
        has_l1_(flag_at(spec_, "enableL1Cache", true)),
        has_l2_(flag_at(spec_, "enableL2Cache")),
        file_(text_at(spec_, "cacheConfigFile")),
        command_line_(command_line_of(inputs.spec("worker"))) {}

  KvCachePlan plan() && {
    const std::string engine = engines::engine_of(command_line_);
    const std::string text = text_at(inputs_.spec("worker.image")) + ' ' + join(command_line_, " ");
    if (engine.empty() && matches_pattern(text, R"(llama-server|llama\.cpp)")) {
      plan_llama();
    } else if (!has_l1_ && !has_l2_ && file_.empty()) {
      done_.emplace_back("no tier is enabled");
    } else if (engine == "vllm" || (engine.empty() && matches_pattern(text, "vllm|lmcache"))) {
      plan_vllm(!engine.empty());
    } else {
      lacking_.emplace_back("Davit sets up tiers for vLLM and llama.cpp, and this engine is not known to be either");
    }
    const bool is_whole = lacking_.empty();
    std::ranges::move(done_, std::back_inserter(lacking_));
    plan_.condition = {"KvCacheConfigured", is_whole, is_whole ? "Configured" : "TierNotUsable", join(lacking_, "; ")};
    return std::move(plan_);
  }

 private:
  void set(std::string_view name, const std::string& value) {
    plan_.environment.push_back({{"name", name}, {"value", value}});
  }

  // Its limit, or else its request; zero if it has neither.
  [[nodiscard]] double amount_of(std::string_view resource) const {
    const auto in = [&](std::string_view bound) {
      return as_quantity(member(at(inputs_.spec("worker.resources"), bound), resource));
    };
    return in("limits").value_or(in("requests").value_or(0));
  }

  void plan_llama() {
    const double size = std::ceil(amount_of("memory") * share_of_memory / mebibyte);
    if (!has_l1_ || size > 0) set("LLAMA_ARG_CACHE_RAM", fmt::format("{:.0f}", has_l1_ ? size : 0));
    done_.emplace_back(has_l1_ ? "L1 is llama.cpp's prompt cache in RAM" : "llama.cpp's prompt cache in RAM is off");
    if (has_l2_) lacking_.emplace_back("llama.cpp has no L2");
    if (!file_.empty()) lacking_.emplace_back("llama.cpp reads no cacheConfigFile");
  }

  void plan_vllm(bool is_direct) {
    const std::string flag =
        fmt::format(R"({}={{"kv_connector":"LMCacheConnectorV1","kv_role":"kv_both"}})", connector_flag);
    if (engines::mentions(command_line_, connector_flag)) {
      done_.push_back(fmt::format("the worker's own {} holds", connector_flag));
    } else if (is_direct) {
      plan_.arguments.push_back(flag);
    } else {
      lacking_.push_back(fmt::format("vLLM is started through another program, so pass it {} yourself", flag));
    }
    // Entries are found by Python's hash of their tokens, which otherwise differs in each process.
    set("PYTHONHASHSEED", "0");
    if (!file_.empty()) return plan_file();

    set("LMCACHE_CHUNK_SIZE", "256");
    set("LMCACHE_LOCAL_CPU", has_l1_ ? "true" : "false");
    // Each GPU's worker takes this much. Without L1, it is still the buffer that L2 is read into.
    const double size = amount_of("memory") * share_of_memory / std::max(amount_of(api::gpu_resource), 1.0) / gibibyte;
    if (size > 0) set("LMCACHE_MAX_LOCAL_CPU_SIZE", fmt::format("{:.4g}", size));
    if (has_l1_) done_.emplace_back("L1 is LMCache's in RAM");
    if (has_l2_) plan_l2();
  }

  void plan_l2() {
    const std::string backend = lowercase(text_at(spec_, "l2CacheSpec.l2CacheBackend"));
    const std::string& url = text_at(spec_, "l2CacheSpec.l2CacheLocalUrl");
    if (backend.empty()) {
      lacking_.emplace_back("L2 needs an l2CacheSpec");
    } else if (backend == "redis") {
      set("LMCACHE_REMOTE_URL", url.contains("://") ? url : "redis://" + url);
      done_.emplace_back("L2 is Redis");
    } else if (!inputs_.options.has_nodes) {
      lacking_.emplace_back("tieredstorage is a service of HyperPod's nodes; use redis");
    } else {
      const std::string path = fmt::format("/dev/shm/{}", segment);
      plan_.environment.push_back(
          {{"name", "NODE_IP"}, {"valueFrom", {{"fieldRef", {{"fieldPath", "status.hostIP"}}}}}});
      set("LMCACHE_REMOTE_URL", "sagemaker-hyperpod://$(NODE_IP):9200");
      set("LMCACHE_EXTRA_CONFIG",
          to_text({{"sagemaker_hyperpod_bucket", "lmcache"}, {"sagemaker_hyperpod_shared_memory_name", segment}}));
      done_.emplace_back("L2 is the node's tiered storage");
      if (!find_item(list_at(inputs_.settings.mounts), "mountPath", path).is_null()) return;
      plan_.volumes.push_back({{"name", api::tiered_volume}, {"hostPath", {{"path", path}, {"type", "File"}}}});
      plan_.mounts.push_back({{"name", api::tiered_volume}, {"mountPath", path}});
    }
  }

  // The user's volume that lists the file's name, or else the only one that may hold it; empty if there is neither.
  [[nodiscard]] std::string volume_with(const std::string& name) const {
    Strings candidates;
    for (const Json& volume : list_at(inputs_.spec("kubernetes.volumes"))) {
      const Json& source = volume.contains("configMap") ? at(volume, "configMap") : at(volume, "secret");
      if (!find_item(list_at(source, "items"), "path", name).is_null()) return text_at(volume, "name");
      const bool is_free = text_at(volume, "name") != inputs_.endpoint.volume &&
                           find_item(list_at(inputs_.settings.mounts), "name", text_at(volume, "name")).is_null();
      if (is_free && !source.is_null() && list_at(source, "items").empty()) {
        candidates.push_back(text_at(volume, "name"));
      }
    }
    return candidates.size() == 1 ? candidates.front() : "";
  }

  void plan_file() {
    set("LMCACHE_CONFIG_FILE", file_);
    const auto holds_file = [this](const std::string& place) {
      return file_ == place || file_.starts_with((fs::path(place) / "").native());
    };
    const bool is_mounted = holds_file(inputs_.endpoint.mount_path) ||
                            std::ranges::any_of(list_at(inputs_.settings.mounts), [&](const Json& mount) {
                              return holds_file(text_at(mount, "mountPath"));
                            });
    const std::string name = fs::path(file_).filename();
    const std::string volume = is_mounted || !file_.starts_with('/') ? "" : volume_with(name);
    if (!volume.empty()) {
      plan_.mounts.push_back({{"name", volume}, {"mountPath", file_}, {"subPath", name}, {"readOnly", true}});
    }
    const std::string_view doubt = is_mounted || !volume.empty() ? "" : ", which no volume holds, so the image must";
    done_.push_back(fmt::format("LMCache takes all its settings from {}{}", file_, doubt));
  }

  const Inputs& inputs_;
  const Json& spec_;
  bool has_l1_;
  bool has_l2_;
  std::string file_;
  Strings command_line_;
  KvCachePlan plan_;
  Strings done_;
  Strings lacking_;
};

}  // namespace

KvCachePlan plan_kv_cache(const Inputs& inputs) {
  return inputs.spec("kvCacheSpec").is_null() ? KvCachePlan() : Planner(inputs).plan();
}

}  // namespace davit::controllers::endpoint
