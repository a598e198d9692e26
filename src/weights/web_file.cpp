#include "weights/web_file.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "http/address.hpp"
#include "weights/archive.hpp"

namespace davit::weights {
namespace {

std::optional<std::uint64_t> whole_size(const http::Response& head) {
  return parse_number<std::uint64_t>(head.status == 206 ? cut(head.header("content-range"), '/').second
                                                        : head.header("content-length"));
}

std::string_view version_in(const http::Response& head) {
  return head.header("etag").empty() ? head.header("last-modified") : head.header("etag");
}

}  // namespace

Result<std::unique_ptr<Source>> WebFile::open(std::string_view uri, const StringMap& variables) {
  const auto [url, fragment] = cut(uri, '#');
  const std::string path = percent_decode(cut(TRY(http::parse_url(url)).path, '?').first);
  const std::string name = path.substr(path.rfind('/') + 1);
  if (name.empty() || name == "." || !stays_inside(name) || name.ends_with(".git")) {
    return fail(Code::invalid, "the URL names no file").next_step("give the address of one file or archive");
  }
  const std::string sha256 = lowercase(cut(fragment, '=').second);
  if (!fragment.empty() && !(fragment.starts_with("sha256=") && is_hex(sha256, 64))) {
    return fail(Code::invalid, "cannot read \"#{}\"", fragment).next_step("write #sha256= and 64 hex digits");
  }
  http::Headers credentials;
  for (const std::string_view line : split(value_of(variables, headers_variable), '\n')) {
    const auto [header, value] = cut(line, ':');
    if (!trim(value).empty()) credentials.emplace_back(trim(header), trim(value));
  }
  return std::make_unique<WebFile>(std::string(url), name, sha256, std::move(credentials));
}

WebFile::WebFile(std::string url, std::string name, std::string sha256, http::Headers credentials)
    : url_(std::move(url)),
      name_(std::move(name)),
      sha256_(std::move(sha256)),
      client_(url_, std::move(credentials), rate_limit()) {}

// It asks with GET, because a URL that is signed for that refuses HEAD.
Result<Listing> WebFile::list(const std::stop_token& stop) const {
  File file{.path = name_, .remote_path = name_, .id = sha256_.empty() ? "" : "sha256-" + sha256_};
  bool is_described = false;
  const auto describe = [&](const http::Response& head, std::string_view /*piece*/) -> Result<> {
    file.size = whole_size(head).value_or(0);
    if (file.id.empty() && !version_in(head).empty()) file.id = tag_of(head);
    is_described = file.size > 0 && !file.id.empty();
    return fail(Code::too_large, "the head is enough");
  };
  const auto probe = client_.call({.url = url_, .headers = {{"Range", "bytes=0-0"}}, .stop = stop, .sink = describe});
  if (!failed_with(probe, Code::too_large)) TRY(check(TRY(probe)));

  // A server that states no size or no version leaves only the content to go by.
  if (!is_described) {
    Digest digest(Digest::Algorithm::sha256);
    file.size = 0;
    const auto measure = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
      digest.add(piece);
      file.size += piece.size();
      return {};
    };
    TRY(check(TRY(client_.call({.url = url_, .stop = stop, .sink = measure}))));
    if (sha256_.empty()) file.id = "sha256-" + digest.finish();
  }
  return Listing{.files = {file}, .is_archive = is_archive_name(name_)};
}

Result<> WebFile::read(const ReadRequest& read) const {
  const auto id_of = [&](const http::Response& head) {
    return read.file.id.starts_with("tag-") ? tag_of(head) : read.file.id;
  };
  return check(TRY(client_.fetch(read.request(url_, id_of))));
}

Result<> WebFile::check(const http::Response& response) const {
  if (response.ok()) return {};
  return fail(code_for_status(response.status), "the server answered {} for {}", response.status, name_)
      .next_step("check the URL, and the headers that it needs");
}

std::string WebFile::tag_of(const http::Response& head) const {
  return tag_for(fmt::format("{}\n{}\n{}", url_, version_in(head), whole_size(head).value_or(0)));
}

}  // namespace davit::weights
