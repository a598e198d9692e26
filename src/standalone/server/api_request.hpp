// One request for objects: what its path and parameters ask for, and the form its answer takes.
#pragma once

#include "http/server.hpp"
#include "kube/selector.hpp"
#include "standalone/server/registry.hpp"

namespace davit::standalone {

struct ApiRequest {
  const http::ServerRequest& incoming;
  // Its key has no name for a collection. Its subresource may also be "log".
  Target target;
  // As the path names it.
  std::string api_version;
  kube::Selector labels;
  kube::Selector fields;

  [[nodiscard]] bool flag(std::string_view parameter) const;
  [[nodiscard]] bool selects(const StoredObject& object) const;
  [[nodiscard]] Result<Json> body() const;
  [[nodiscard]] WriteOptions write_options() const;

  // In the version that was asked for, or as a Table if that is what the client accepts.
  [[nodiscard]] Json present(Json object) const;
  // These two give the same as text.
  [[nodiscard]] std::string present(const StoredObject& object) const;
  [[nodiscard]] std::string present_list(const std::vector<Stored>& objects, Json metadata) const;
};

Result<ApiRequest> read_api_request(const http::ServerRequest& incoming);

// The Status object that reports an error. `request` is null if the request was not understood.
Json status_of(const Error& error, const ApiRequest* request);

}  // namespace davit::standalone
