#include <cmath>

#include "api/manifest.hpp"
#include "base/quantity.hpp"
#include "base/yaml.hpp"
#include "kube/selector.hpp"
#include "sim/trace.hpp"
#include "standalone/server/protobuf.hpp"
#include "targets.hpp"

namespace davit::fuzz {

void quantities(std::string_view input) {
  const Result<double> amount = parse_quantity(input);
  if (!amount) return;
  require(std::isfinite(*amount) && parse_quantity(fmt::format("{}", *amount)).value() == *amount);
}

// A selector is a conjunction, so saying it twice changes nothing.
void selectors(std::string_view input) {
  static const Json object{{"metadata", {{"name", "a"}, {"labels", {{"app", "chat"}, {"tier", "a"}}}}}};
  const Result<kube::Selector> once = kube::Selector::parse(input);
  if (!once || trim(input).empty()) return;
  const kube::Selector twice = kube::Selector::parse(fmt::format("{0},{0}", input)).value();
  require(once->matches(at(object, "metadata.labels")) == twice.matches(at(object, "metadata.labels")));
  require(once->matches_fields(object) == twice.matches_fields(object));
}

// What `davit get -o yaml` prints must read back the same.
void manifests(std::string_view input) {
  const auto read = api::parse_manifests(input, "input");
  require(read || read.error().message.starts_with("input:"));
  for (const yaml::Document& document : yaml::parse(input, "input").value_or(std::vector<yaml::Document>())) {
    require(yaml::parse(yaml::write(document.value), "written").value().at(0).value == document.value);
  }
}

void protobuf_objects(std::string_view input) {
  const Result<Json> object = standalone::read_protobuf(input);
  require(!object || object->is_object());
}

void traces(std::string_view input) {
  const Result<sim::Trace> trace = sim::parse_trace(input, "input");
  if (!trace) return;
  require(std::ranges::is_sorted(trace->arrivals, {}, &sim::Arrival::at) && trace->arrivals.at(0).at == 0s);
  for (const sim::Arrival& arrival : trace->arrivals) {
    require(arrival.prompt_tokens >= 1 && arrival.prompt_tokens <= sim::max_prompt_tokens);
    require(arrival.output_tokens >= 1 && arrival.output_tokens <= sim::max_output_tokens);
  }
}

}  // namespace davit::fuzz
