// Blocking calls to a Kubernetes API server, which may be the one inside `davit up`.
#pragma once

#include <functional>
#include <stop_token>
#include <vector>

#include "kube/credentials.hpp"
#include "kube/resource.hpp"

namespace davit::kube {

// A write in flight must end before a lost leader's successor begins.
inline constexpr Duration write_timeout = 8s;

struct DeleteOptions {
  // "Background" or "Foreground". The second keeps the object until what it owns is gone.
  std::string propagation = "Background";
  std::optional<std::int64_t> grace_seconds;
  // When set, a newer object of the same name is left alone.
  std::string uid;
};

// Safe to share between threads.
class Client {
 public:
  // While `may_write` is false, every write fails without being sent.
  explicit Client(Config config, std::function<bool()> may_write = {});

  [[nodiscard]] const std::string& default_namespace() const { return ns_; }

  // Asks the server for a kind's plural and its preferred version. Code::not_found means that no CRD defines it.
  Result<Resource> locate(std::string_view group, std::string_view kind, const std::stop_token& stop = {}) const;

  Result<Json> get(const Resource& resource, const ObjectKey& key, std::string_view subresource = {}) const;
  Result<std::string> get_unparsed(const Resource& resource, const ObjectKey& key,
                                   std::string_view subresource = {}) const;
  // Hands over the objects a page at a time, and returns the version to watch from.
  Result<std::string> list(const Resource& resource, const Query& query, const std::function<void(Json)>& each,
                           const std::stop_token& stop = {}) const;
  Result<std::vector<Json>> list(const Resource& resource, const Query& query) const;

  // Reports changes after `version` until the server ends the watch. The type is ADDED, MODIFIED, DELETED or BOOKMARK.
  // Code::expired means that the version is too old, and the caller must list again.
  using OnEvent = std::function<void(std::string_view type, Json object)>;
  Result<> watch(const Resource& resource, const Query& query, const std::string& version, const OnEvent& on_event,
                 const std::stop_token& stop) const;
  // Any other path of the server, such as one that it passes on to a pod.
  Result<std::string> read(std::string path, http::Headers headers = {}) const;
  // `parameters` is the query string.
  Result<> read_log(const ObjectKey& pod, const std::string& parameters,
                    const std::function<void(std::string_view)>& on_text, const std::stop_token& stop = {}) const;

  Result<Json> create(const Resource& resource, const Json& object) const;
  // Fails with Code::conflict if the object has changed since the resourceVersion that it carries.
  Result<Json> replace(const Resource& resource, const Json& object, std::string_view subresource = {}) const;
  // Server-side apply. `manager` takes the fields over from any other.
  Result<Json> apply(const Resource& resource, const Json& object, std::string_view manager,
                     std::string_view subresource = {}, bool dry_run = false) const;
  Result<Json> merge_patch(const Resource& resource, const ObjectKey& key, const Json& patch,
                           std::string_view subresource = {}) const;
  Result<Json> remove(const Resource& resource, const ObjectKey& key, const DeleteOptions& options = {}) const;

 private:
  // The request's URL holds only the path and query.
  Result<http::Response> send(const http::Request& request) const;
  Result<Json> write(std::string method, std::string path, std::string_view content_type, const Json& body) const;

  std::string server_;
  std::string ns_;
  std::function<bool()> may_write_;
  mutable CredentialProvider credentials_;
};

// `wanted`, unless the server says that there is no such namespace, as when Davit is run by hand; then the client's
// own.
std::string home_namespace(const Client& client, const std::string& wanted);

// Null for an object that is not there, or that the caller may not read.
Result<Json> null_if_hidden(Result<Json> object);
// Turns the outcome of a removal into success when the object was already gone.
Result<> ignore_missing(const Result<Json>& removed);

}  // namespace davit::kube
