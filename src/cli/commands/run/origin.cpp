#include "cli/commands/run/origin.hpp"

#include <algorithm>

#include "base/pattern.hpp"
#include "base/process.hpp"
#include "cli/support/progress_display.hpp"
#include "engines/vllm_memory.hpp"

namespace davit::cli {
namespace {

constexpr std::string_view config_name = "config.json";
constexpr size_t max_config_bytes = size_t{64} << 20;

ModelOrigin find_local(const std::string& model) {
  std::error_code error;
  const bool is_folder = fs::is_directory(model, error);
  ModelOrigin origin{.folder = is_folder ? fs::path(model) : fs::path(model).parent_path()};
  // The first part of a split GGUF stands for them all.
  const size_t part = model.ends_with(".gguf") ? model.rfind("-00001-of-") : std::string::npos;
  const std::string prefix = fs::path(model.substr(0, part)).filename().native() + '-';
  for (const fs::path& path : entries_of(origin.folder)) {
    const bool is_part = part != std::string::npos && path.filename().native().starts_with(prefix + '0');
    if (is_folder || is_part || path.filename() == fs::path(model).filename()) {
      origin.listing.files.push_back({.path = path.filename(), .size = size_of(path)});
    }
  }
  return origin;
}

weights::Hub open_hub(const weights::HubModel& model) {
  return {model, weights::HubAccess::from(current_environment())};
}

weights::DownloadOptions shown_on(ProgressDisplay& display) {
  return {.on_progress = std::bind_front(&ProgressDisplay::show, &display)};
}

Result<std::string> read_remote(const ModelOrigin& origin, const weights::File& file) {
  std::string text;
  const auto keep = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
    if (text.append(piece).size() > max_config_bytes) return fail(Code::too_large, "{} is too large", file.path);
    return {};
  };
  if (file.size == 0) return text;
  const weights::Hub hub = open_hub(origin.hub);
  ProgressDisplay display;
  weights::RecentSpeeds speeds;
  const auto attempt = [&] {
    text.clear();
    weights::SpeedCheck speed(speeds, 0);
    Result<> outcome;
    weights::reporting_waits(hub, shown_on(display),
                             [&] { outcome = hub.read({origin.listing, file, {0, file.size}, keep, {}, speed}); });
    return outcome;
  };
  TRY(weights::with_retries(attempt, [] { return 0; }, {}));
  return text;
}

}  // namespace

Result<ModelOrigin> ModelOrigin::find(const std::string& model) {
  if (path_exists(model)) return find_local(model);
  if (!matches_pattern(model, R"(^(hf://)?\w[-\w.]*/[-\w.]+(:[^/]+)?$)")) {
    return fail(Code::misuse, "{} is neither a path that exists nor a model on the hub", model)
        .next_step("write OWNER/MODEL, or OWNER/MODEL:REVISION");
  }
  ModelOrigin origin{.hub =
                         TRY(weights::parse_hub_uri(model.starts_with(weights::hub_scheme) ? model : "hf://" + model))};
  ProgressDisplay display;
  origin.listing = TRY(weights::list_with_retries(open_hub(origin.hub), shown_on(display)));
  origin.hub.revision = origin.listing.commit();
  return origin;
}

Result<Json> ModelOrigin::read_config() const {
  const auto file = std::ranges::find(listing.files, config_name, &weights::File::path);
  if (file == listing.files.end()) return Json();
  Result<Json> config = engines::parse_model_config(
      TRY(folder.empty() ? read_remote(*this, *file) : read_file(folder / config_name, max_config_bytes)));
  if (!config) return fail(config.error()).within(config_name);
  return config;
}

}  // namespace davit::cli
