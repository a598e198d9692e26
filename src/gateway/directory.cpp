#include "gateway/directory.hpp"

namespace davit::gateway {

std::vector<Route> Directory::pools() const {
  if (fixed) return {*fixed};
  std::vector<Route> all;
  for (const auto& [model, routes] : by_model) all.insert(all.end(), routes.begin(), routes.end());
  return all;
}

Result<Directory> fixed_directory(const Strings& urls, Pool::Rules rules, api::RequestLimits limits) {
  Member member{
      .endpoint = std::make_shared<api::Endpoint>(api::Endpoint{.invocation_path = "/invocations", .limits = limits})};
  for (const std::string& text : urls) {
    const http::Url url = TRY(http::parse_url(text.contains("://") ? text : "http://" + text));
    if (url.scheme != "http" || !(url.path.empty() || url.path == "/" || url.path == "/v1" || url.path == "/v1/")) {
      return fail(Code::invalid, "\"{}\" cannot be a back end", text).next_step("write http://HOST:PORT");
    }
    auto replica = TRY(make_replica(url.address.text(), url.address));
    member.replicas.push_back(std::move(replica));
  }
  Route route{std::make_shared<Pool>(), member.endpoint};
  route.pool->update(rules, {std::move(member)});
  return Directory{.fixed = std::move(route)};
}

}  // namespace davit::gateway
