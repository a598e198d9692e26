#include "weights/gcs_prefix.hpp"

#include "base/encoding.hpp"
#include "weights/origin_client.hpp"

namespace davit::weights {
namespace {

// Of a thousand objects each.
constexpr int max_pages = 200;

}  // namespace

GcsPrefix::GcsPrefix(BucketUri uri, const StringMap& variables) : uri_(std::move(uri)), token_(variables) {
  std::string server = value_of(variables, "STORAGE_EMULATOR_HOST");
  if (server.empty()) server = "https://storage.googleapis.com";
  objects_url_ = fmt::format("{}{}/storage/v1/b/{}/o", server.contains("://") ? "" : "http://", server, uri_.bucket);
}

Result<Listing> GcsPrefix::list(const std::stop_token& stop) const {
  return uri_.list([&](const std::string& prefix) { return list_objects(prefix, stop); });
}

Result<> GcsPrefix::read(const ReadRequest& read) const {
  const std::string& name = read.file.remote_path;
  TRY(send(read.request(fmt::format("{}/{}?alt=media", objects_url_, percent_encode(name)),
                        [&](const http::Response& head) { return id_of(name, head.header("x-goog-generation")); })));
  return {};
}

Result<std::vector<File>> GcsPrefix::list_objects(const std::string& prefix, const std::stop_token& stop) const {
  std::vector<File> files;
  std::string next;
  for (int page = 0; page < max_pages; ++page) {
    const std::string url = fmt::format("{}?prefix={}{}", objects_url_, percent_encode(prefix),
                                        next.empty() ? "" : "&pageToken=" + percent_encode(next));
    const Json answer = TRY(parse_json(TRY(send({.url = url, .stop = stop})).body));
    for (const Json& item : list_at(answer, "items")) {
      files.push_back({.remote_path = text_at(item, "name"),
                       .size = parse_number<std::uint64_t>(text_at(item, "size")).value_or(0),
                       .id = id_of(text_at(item, "name"), text_at(item, "generation"))});
    }
    next = text_at(answer, "nextPageToken");
    if (next.empty()) return files;
  }
  return fail(Code::too_large, "there are over {} objects below \"{}\"", files.size(), prefix)
      .next_step("give the model's own folder");
}

Result<http::Response> GcsPrefix::send(http::Request request) const {
  // An object that is stored compressed would otherwise arrive unpacked, and longer than it is listed.
  if (request.sink) request.headers.emplace_back("Accept-Encoding", "gzip");
  const auto send_as = [&](const std::string& token) {
    http::Request authorized = request;
    if (!token.empty()) authorized.headers.emplace_back("Authorization", "Bearer " + token);
    return rate_limit().send(client_, authorized);
  };
  std::string token = TRY(token_.get(request.stop));
  http::Response response = TRY(send_as(token));
  // A caller may be anonymous only because the metadata server was silent for a moment, as just after a pod starts.
  if (response.status == 401 || (response.status == 403 && token.empty())) {
    token_.forget();
    const std::string refused = std::exchange(token, TRY(token_.get(request.stop)));
    if (token != refused) response = TRY(send_as(token));
  }
  if (response.ok()) return response;
  const Json refusal = parse_json(response.body).value_or(Json());
  return fail(code_for_status(response.status), "Cloud Storage answered {}: {}", response.status,
              shorten(text_at(refusal, "error.message"), 300))
      .next_step("{}", token.empty() ? "no Google credentials were found" : "check what the credentials may read");
}

std::string GcsPrefix::id_of(const std::string& name, std::string_view generation) const {
  return tag_for(fmt::format("gs\n{}\n{}\n{}", uri_.bucket, name, generation));
}

}  // namespace davit::weights
