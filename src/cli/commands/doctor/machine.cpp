#include "cli/commands/doctor/machine.hpp"

#include <unistd.h>

#include "base/process.hpp"
#include "base/quantity.hpp"
#include "base/version.hpp"
#include "http/address.hpp"
#include "standalone/folders.hpp"
#include "standalone/pods/gpus.hpp"
#include "weights/hub.hpp"

namespace davit::cli::doctor {
namespace {

// A model of 8 billion parameters takes 15 GiB.
constexpr std::uint64_t comfortable_space = std::uint64_t{20} << 30;
constexpr std::uint64_t least_space = std::uint64_t{1} << 30;

Strings on_path(Strings programs) {
  std::erase_if(programs, [](const std::string& program) {
    return !find_program({.arguments = {program}, .environment = current_environment()});
  });
  return programs;
}

Finding check_engines() {
  const Strings engines = on_path({"vllm", "sglang", "llama-server"});
  if (!engines.empty()) return ok("engines", join(engines, ", ") + " on PATH");
  const std::string message = "none of vllm, sglang and llama-server is on PATH";
  const Strings tools = on_path({"podman", "docker"});
  if (tools.empty()) return fault("engines", message, "install vLLM or llama.cpp, or podman to run their images");
  return warning("engines", message,
                 fmt::format("install one, or run their images with `davit up --runtime {}`", tools.front()));
}

// Whether or not it has a driver.
bool has_nvidia_card() {
  return std::ranges::any_of(entries_of("/sys/bus/pci/devices"), [](const fs::path& device) {
    return read_file(device / "vendor").value_or("").starts_with("0x10de") &&
           read_file(device / "class").value_or("").starts_with("0x03");
  });
}

Finding check_gpus() {
  const std::string install = "install NVIDIA's driver, restart, and check that `nvidia-smi` lists the cards";
  if (on_path({"nvidia-smi"}).empty()) {
    if (has_nvidia_card()) return fault("gpus", "there is an NVIDIA card, and nvidia-smi is not on PATH", install);
    return warning("gpus", "there is no NVIDIA GPU", "choose small models, which run on the processors");
  }
  const Result<ProcessResult> driver =
      run({.arguments = {"nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"},
           .environment = current_environment()},
          30s);
  const std::string said = driver ? shorten(cut(trim(driver->output), '\n').first, 200) : driver.error().message;
  if (!driver || driver->exit_code != 0) return fault("gpus", "nvidia-smi fails: " + said, install);
  Strings cards;
  for (const standalone::Gpu& gpu : standalone::find_gpus().value_or(std::vector<standalone::Gpu>())) {
    cards.push_back(fmt::format("{} ({})", gpu.product, format_bytes(gpu.memory)));
  }
  if (cards.empty()) return warning("gpus", "Davit can use none of the cards", "check CUDA_VISIBLE_DEVICES");
  return ok("gpus", fmt::format("{}, with the driver {}", list_some(cards), said));
}

// The folder itself is made at the first start.
fs::path nearest_existing(fs::path folder) {
  while (!path_exists(folder) && folder.has_relative_path()) folder = folder.parent_path();
  return folder;
}

Finding check_folder(const fs::path& data_folder) {
  const fs::path folder = nearest_existing(data_folder);
  std::error_code ignored;
  if (fs::is_directory(folder, ignored) && ::access(folder.c_str(), W_OK | X_OK) == 0) {
    return ok("permissions", fmt::format("the data folder {} can be written", data_folder.native()));
  }
  return fault("permissions", fmt::format("{} is not a folder that you can write", folder.native()),
               "change that, or set DAVIT_DATA_DIR to another");
}

Finding check_space(const fs::path& data_folder) {
  const std::uint64_t free = free_space_in(nearest_existing(data_folder));
  const std::string message = format_bytes(free) + " is free for models";
  if (free >= comfortable_space) return ok("disk", message);
  return (free < least_space ? fault : warning)("disk", message,
                                                "run `davit models prune`, or set DAVIT_DATA_DIR to a larger disk");
}

Finding check_ports(const fs::path& data_folder) {
  const fs::path lock = standalone::Folders{data_folder}.lock();
  if (path_exists(lock) && failed_with(FileLock::try_acquire(lock), Code::conflict)) {
    return ok("ports", "`davit up` is running");
  }
  for (const auto& [port, flag] : {std::pair<std::uint16_t, const char*>{8080, "--listen"}, {8081, "--admin-listen"}}) {
    if (const auto listener = http::listen_on({"127.0.0.1", port}); !listener) {
      return warning("ports", listener.error().message, fmt::format("stop what uses it, or give `davit up` {}", flag));
    }
  }
  return ok("ports", "8080 and 8081 are free");
}

}  // namespace

Finding check_hub(const StringMap& variables) {
  const weights::HubAccess access = weights::HubAccess::from(variables);
  const std::string hub = weights::without_secrets(access.endpoint);
  if (access.offline) return warning("hub", "HF_HUB_OFFLINE is set", "unset it to fetch models that are not stored");
  http::Request request{.url = access.endpoint + "/api/whoami-v2", .timeout = 10s};
  if (!access.token.empty()) request.headers.emplace_back("Authorization", "Bearer " + access.token);
  const Result<http::Response> answer = http::Client().send(request);
  if (!answer || answer->status >= 500) {
    return warning("hub",
                   fmt::format("{} cannot be reached from this machine: {}", hub,
                               answer ? fmt::format("it answered {}", answer->status) : answer.error().message),
                   "set https_proxy, or HF_ENDPOINT to a mirror; on a cluster, set them in the chart's weights.env");
  }
  if (answer->status == 401 && !access.token.empty()) {
    return fault("hub", hub + " refuses the token", "make a new one, and set HF_TOKEN to it");
  }
  return ok("hub", hub + " answers from this machine");
}

Findings check_machine(const fs::path& data_folder) {
  return {ok("version", fmt::format("davit {} ({})", version(), commit())),
          check_folder(data_folder),
          check_ports(data_folder),
          check_engines(),
          check_gpus(),
          check_space(data_folder),
          check_hub(current_environment())};
}

}  // namespace davit::cli::doctor
