#include "weights/hub.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/log.hpp"
#include "base/pattern.hpp"
#include "http/address.hpp"

namespace davit::weights {
namespace {

constexpr int max_calls = 12;
constexpr int max_pages = 1000;
// The hub's quotas are for five minutes.
constexpr Duration longest_wait = 5min;

std::string token_from_environment() {
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const std::string token = environment(name); !token.empty()) return std::string(trim(token));
  }
  fs::path home = environment("HF_HOME");
  if (home.empty()) home = fs::path(environment("HOME")) / ".cache/huggingface";
  const std::string file = environment("HF_TOKEN_PATH");
  return std::string(trim(read_file(file.empty() ? home / "token" : fs::path(file)).value_or("")));
}

// The hub names a large file by its SHA-256 and a small one by its git hash. A gated model's are masked.
std::string id_from(std::string_view digest, const std::string& fallback) {
  if (is_hex(digest, 64)) return fmt::format("sha256-{}", digest);
  if (is_hex(digest, 40)) return fmt::format("git-{}", digest);
  return "tag-" + sha256_hex(fallback);
}

std::string next_page(const http::Response& response) {
  for (const std::string_view link : split(response.header("link"), ',')) {
    const auto [target, parameters] = cut(cut(link, '<').second, '>');
    if (parameters.contains("next")) return std::string(target);
  }
  return {};
}

Duration wait_asked_by(const http::Response& response) {
  std::optional<int> seconds = parse_number<int>(response.header("retry-after"));
  for (const std::string_view part : split(response.header("ratelimit"), ';')) {
    if (!seconds && trim(part).starts_with("t=")) seconds = parse_number<int>(trim(part).substr(2));
  }
  return std::min<Duration>(seconds.value_or(2) * 1s, longest_wait);
}

std::string_view linked_or_own(const http::Response& response, std::string_view linked, std::string_view own) {
  return response.header(linked).empty() ? response.header(own) : response.header(linked);
}

}  // namespace

std::string HubModel::uri() const {
  return fmt::format("{}{}{}{}{}{}", hub_scheme, repository, revision.empty() ? "" : ":", percent_encode(revision),
                     location.empty() ? "" : "/", location);
}

Result<HubModel> parse_hub_uri(std::string_view uri) {
  const auto [owner, rest] = cut(uri.substr(hub_scheme.size()), '/');
  auto [name_and_revision, location] = cut(rest, '/');
  const auto [name, revision] = cut(name_and_revision, ':');
  while (location.ends_with('/')) location.remove_suffix(1);
  HubModel model{fmt::format("{}/{}", owner, name), percent_decode(revision), std::string(location)};
  if (matches_pattern(model.repository, R"(^\w[\w.-]*/\w[\w.-]*$)")) return model;
  return fail(Code::invalid, "\"{}\" names no model", uri).next_step("write hf://OWNER/MODEL[:REVISION][/PATH]");
}

HubAccess HubAccess::from_environment() {
  HubAccess access{.token = token_from_environment(),
                   .offline = matches_pattern(environment("HF_HUB_OFFLINE"), "(?i)^(1|on|yes|true)$")};
  if (std::string endpoint = environment("HF_ENDPOINT"); !endpoint.empty()) access.endpoint = std::move(endpoint);
  while (access.endpoint.ends_with('/')) access.endpoint.pop_back();
  return access;
}

Hub::Hub(HubModel model, HubAccess access) : model_(std::move(model)), access_(std::move(access)) {
  if (model_.revision.empty()) model_.revision = "main";
}

bool Hub::is_pinned() const { return is_hex(model_.revision, 40); }

Strings Hub::aliases(const Listing& listing) const {
  return {HubModel{model_.repository, "", model_.location}.uri(),
          HubModel{model_.repository, listing.revision, model_.location}.uri()};
}

Result<std::string> Hub::resolve_commit(const std::stop_token& stop) const {
  return std::string(text_at(TRY(describe_revision(stop)), "sha"));
}

Result<Listing> Hub::list(const std::stop_token& stop) const {
  const Json revision = TRY(describe_revision(stop));
  const std::string& commit = text_at(revision, "sha");
  Result<std::vector<File>> files = list_tree(commit, stop);
  if (!files) {
    // Some mirrors serve only the revision, which names the files and says nothing else about them.
    if (!at(revision, "siblings").is_array()) return fail(files.error());
    files.emplace();
    for (const Json& sibling : list_at(revision, "siblings")) {
      files->push_back({.remote_path = text_at(sibling, "rfilename")});
    }
  }
  files = select_files(std::move(*files), model_.location);
  if (!files) return fail(files.error()).within(model_.repository);
  for (File& file : *files) {
    if (file.id.empty()) TRY(describe_file(commit, file, stop));
  }
  return Listing{commit, std::move(*files)};
}

Result<> Hub::read(const Listing& listing, const File& file, std::uint64_t offset, const http::BodySink& sink,
                   const std::stop_token& stop) const {
  http::Request request{.url = file_url(listing.revision, file), .stop = stop, .sink = sink};
  if (offset > 0) request.headers.emplace_back("Range", fmt::format("bytes={}-", offset));
  TRY(call(std::move(request)));
  return {};
}

Result<Json> Hub::describe_revision(const std::stop_token& stop) const {
  const std::string url =
      fmt::format("{}/api/models/{}/revision/{}", access_.endpoint, model_.repository, percent_encode(model_.revision));
  Json revision = parse_json(TRY(call({.url = url, .stop = stop})).body).value_or(Json());
  if (is_hex(text_at(revision, "sha"), 40)) return revision;
  return fail(Code::unavailable, "{} named no commit for {}", access_.endpoint, model_.repository)
      .next_step("check HF_ENDPOINT");
}

Result<std::vector<File>> Hub::list_tree(const std::string& commit, const std::stop_token& stop) const {
  std::vector<File> files;
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true", access_.endpoint, model_.repository, commit);
  for (int page = 0; !url.empty(); ++page) {
    const http::Response response = TRY(call({.url = url, .stop = stop}));
    const Json entries = TRY(parse_json(response.body));
    if (!entries.is_array() || page == max_pages) {
      return fail(Code::unavailable, "the hub's list of files is malformed");
    }
    for (const Json& entry : entries) {
      if (text_at(entry, "type") != "file") continue;
      const std::string& path = text_at(entry, "path");
      files.push_back({.remote_path = path,
                       .size = static_cast<std::uint64_t>(integer_at(entry, "size")),
                       .id = id_from(text_at(entry, entry.contains("lfs") ? "lfs.oid" : "oid"), commit + path)});
    }
    url = next_page(response);
  }
  return files;
}

Result<> Hub::describe_file(const std::string& commit, File& file, const std::stop_token& stop) const {
  const http::Response head = TRY(call({.method = "HEAD", .url = file_url(commit, file), .stop = stop}));
  const auto size = parse_number<std::uint64_t>(linked_or_own(head, "x-linked-size", "content-length"));
  if (!size) return fail(Code::unavailable, "the hub gave no size for {}", file.remote_path);
  const std::string_view tag = linked_or_own(head, "x-linked-etag", "etag");
  file.size = *size;
  file.id = id_from(tag.contains('"') ? cut(cut(tag, '"').second, '"').first : tag, commit + file.remote_path);
  return {};
}

std::string Hub::file_url(const std::string& commit, const File& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", access_.endpoint, model_.repository, commit,
                     percent_encode(file.remote_path, "/"));
}

Result<http::Response> Hub::call(http::Request request) const {
  if (access_.offline) {
    return fail(Code::unavailable, "{} is not stored here, and HF_HUB_OFFLINE is set", model_.repository);
  }
  const http::Headers plain_headers = request.headers;
  for (int calls = 1;; ++calls) {
    const bool at_hub = is_hub(request.url);
    request.headers = plain_headers;
    if (at_hub && !access_.token.empty()) request.headers.emplace_back("Authorization", "Bearer " + access_.token);
    Result<http::Response> response = client_.send(request);
    if (!response) {
      return fail(response.error()).next_step("check the network, HF_ENDPOINT, and the proxy and CA settings");
    }
    const bool describes_target = request.method == "HEAD" && !response->header("x-linked-size").empty();
    if (response->ok() || describes_target) return response;

    if (calls < max_calls && !response->redirect.empty()) {
      request.url = response->redirect;
    } else if (calls < max_calls && response->status == 429) {
      const Duration wait = wait_asked_by(*response);
      log::info("the hub is limiting requests; waiting {}", format_duration(wait));
      if (!sleep_for(wait, request.stop)) return explain(*response);
    } else if (at_hub) {
      return explain(*response);
    } else {
      // A signed URL expires, and asking the hub again gives a new one.
      return fail(Code::unavailable, "the hub's file server answered {}", response->status);
    }
  }
}

Failure Hub::explain(const http::Response& refusal) const {
  const std::string_view code = refusal.header("x-error-code");
  const std::string& name = model_.repository;
  if (code == "RevisionNotFound") {
    return fail(Code::not_found, "{} has no revision \"{}\"", name, model_.revision)
        .next_step("check the branch, tag or commit");
  }
  if (code == "GatedRepo") {
    return fail(Code::denied, "{} is gated", name)
        .next_step("accept its terms on the hub, and give that account's token (HF_TOKEN, or tokenSecretRef)");
  }
  const bool refused = refusal.status == 401 || refusal.status == 403;
  if (refused && !access_.token.empty()) {
    return fail(Code::denied, "the hub refused the token for {} ({})", name, refusal.status)
        .next_step("check the model's name, and that the token is valid and may read it");
  }
  if (refused || refusal.status == 404) {
    return fail(Code::not_found, "the hub has no public model {} ({})", name, refusal.status)
        .next_step("check the name, or give a token (HF_TOKEN, or tokenSecretRef) if it is private");
  }
  return fail(Code::unavailable, "the hub answered {} for {}", refusal.status, name).next_step("try again later");
}

bool Hub::is_hub(const std::string& url) const {
  const auto target = http::parse_url(url);
  const auto hub = http::parse_url(access_.endpoint);
  return target && hub && target->origin() == hub->origin();
}

}  // namespace davit::weights
