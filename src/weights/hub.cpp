#include "weights/hub.hpp"

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "base/pattern.hpp"

namespace davit::weights {
namespace {

constexpr int max_tree_pages = 1000;

std::string find_token(const StringMap& variables) {
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const std::string& token = value_of(variables, name); !token.empty()) return std::string(trim(token));
  }
  fs::path home = value_of(variables, "HF_HOME");
  if (home.empty()) home = fs::path(value_of(variables, "HOME")) / ".cache/huggingface";
  const std::string& file = value_of(variables, "HF_TOKEN_PATH");
  return std::string(trim(read_file(file.empty() ? home / "token" : fs::path(file)).value_or("")));
}

// The hub names a large file by its SHA-256 and a small one by its git hash. A gated model's are masked.
std::string id_from(std::string_view digest, const std::string& fallback) {
  if (is_hex(digest, 64)) return fmt::format("sha256-{}", digest);
  if (is_hex(digest, 40)) return fmt::format("git-{}", digest);
  return tag_for(fallback);
}

std::string next_page(const http::Response& response) {
  for (const std::string_view link : split(response.header("link"), ',')) {
    const auto [target, parameters] = cut(cut(link, '<').second, '>');
    if (parameters.contains("next")) return std::string(target);
  }
  return {};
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

HubAccess HubAccess::from(const StringMap& variables) {
  HubAccess access{.token = find_token(variables),
                   .offline = matches_pattern(value_of(variables, "HF_HUB_OFFLINE"), "(?i)^(1|on|yes|true)$")};
  if (const std::string& endpoint = value_of(variables, "HF_ENDPOINT"); !endpoint.empty()) access.endpoint = endpoint;
  while (access.endpoint.ends_with('/')) access.endpoint.pop_back();
  return access;
}

Hub::Hub(HubModel model, HubAccess access)
    : model_(std::move(model)),
      access_(std::move(access)),
      client_(access_.endpoint,
              access_.token.empty() ? http::Headers() : http::Headers{{"Authorization", "Bearer " + access_.token}},
              rate_limit()) {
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

Result<> Hub::read(const ReadRequest& read) const {
  TRY(call(read.request(file_url(read.listing.revision, read.file))));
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
    if (!entries.is_array() || page == max_tree_pages) {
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
  Result<http::Response> response = request.sink ? client_.fetch(request) : client_.call(std::move(request));
  if (!response && response.error().next_step.empty() && response.error().code != Code::no_space) {
    response.error().next_step = "check the network, HF_ENDPOINT, and the proxy and CA settings";
  }
  if (!response || response->ok() || (response->status < 400 && !response->header("x-linked-size").empty())) {
    return response;
  }
  return explain(*response);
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

}  // namespace davit::weights
