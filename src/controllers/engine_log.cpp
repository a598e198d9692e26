#include "controllers/engine_log.hpp"

#include "base/log.hpp"
#include "engines/output.hpp"

namespace davit::controllers {

std::string read_root_cause(const kube::Client& client, const api::Pod& pod, const std::string& container,
                            bool is_previous, const std::string& last_lines) {
  constexpr size_t max_log_bytes = size_t{8} << 20;
  const Result<std::string> output = client.read(fmt::format("{}?container={}&previous={}&tailLines={}&limitBytes={}",
                                                             kube::pods.path(pod.metadata.key, "log"), container,
                                                             is_previous, engines::useful_log_lines, max_log_bytes));
  if (!output) log::debug("cannot read the log of {}: {}", pod.metadata.key.text(), output.error().text());
  // The API replaces bytes that are not UTF-8, and a status must compare equal to its copy.
  return text_at(parse_json(to_text(engines::root_cause(output.value_or(last_lines)))).value_or(Json()));
}

}  // namespace davit::controllers
