#include "scaling/demand_report.hpp"

#include "base/json.hpp"

namespace davit::scaling {
namespace {

constexpr auto keys_of(const RequestShape& /*part*/) {
  return std::tuple{std::pair{"prompt", &RequestShape::prompt}, std::pair{"uncached", &RequestShape::uncached},
                    std::pair{"output", &RequestShape::output}, std::pair{"token_gap", &RequestShape::token_gap},
                    std::pair{"transfer", &RequestShape::transfer}};
}

constexpr auto keys_of(const ReplicaDemand& /*part*/) {
  return std::tuple{std::pair{"name", &ReplicaDemand::name},
                    std::pair{"per_prefill_token", &ReplicaDemand::per_prefill_token},
                    std::pair{"per_step", &ReplicaDemand::per_step},
                    std::pair{"per_context_token", &ReplicaDemand::per_context_token},
                    std::pair{"seats", &ReplicaDemand::max_running},
                    std::pair{"cache_tokens", &ReplicaDemand::cache_tokens},
                    std::pair{"in_flight", &ReplicaDemand::in_flight},
                    std::pair{"reuse_share", &ReplicaDemand::reuse_share},
                    std::pair{"stalled_seconds", &ReplicaDemand::stalled_seconds},
                    std::pair{"has_answered", &ReplicaDemand::has_answered},
                    std::pair{"first_answer_seconds", &ReplicaDemand::first_answer_seconds}};
}

constexpr auto keys_of(const Invocations& /*part*/) {
  return std::tuple{std::pair{"count", &Invocations::count}, std::pair{"client_errors", &Invocations::client_errors},
                    std::pair{"server_errors", &Invocations::server_errors},
                    std::pair{"seconds", &Invocations::seconds}};
}

constexpr auto keys_of(const EndpointDemand& /*part*/) {
  return std::tuple{std::pair{"name", &EndpointDemand::name}, std::pair{"held", &EndpointDemand::held},
                    std::pair{"in_flight", &EndpointDemand::in_flight},
                    std::pair{"invocations", &EndpointDemand::invocations}};
}

constexpr auto keys_of(const Demand& /*part*/) {
  return std::tuple{std::pair{"space", &Demand::ns},
                    std::pair{"models", &Demand::models},
                    std::pair{"requests", &Demand::requests},
                    std::pair{"prompt_tokens", &Demand::prompt_tokens},
                    std::pair{"started", &Demand::started},
                    std::pair{"late", &Demand::late},
                    std::pair{"typical", &Demand::typical},
                    std::pair{"running", &Demand::running},
                    std::pair{"waiting", &Demand::waiting},
                    std::pair{"replicas", &Demand::replicas},
                    std::pair{"endpoints", &Demand::endpoints},
                    std::pair{"is_prefill", &Demand::is_prefill},
                    std::pair{"has_threshold", &Demand::has_threshold},
                    std::pair{"transfer_if_split", &Demand::transfer_if_split}};
}

template <class T>
concept ReportPart = requires(const T& part) { keys_of(part); };

}  // namespace

template <ReportPart T>
void to_json(Json& json, const T& part) {
  std::apply([&](auto... key) { ((json[key.first] = part.*key.second), ...); }, keys_of(part));
}

template <ReportPart T>
void from_json(const Json& json, T& part) {
  std::apply([&](auto... key) { ((part.*key.second = json.value(key.first, part.*key.second)), ...); }, keys_of(part));
}

std::string write_report(const std::vector<Demand>& pools) { return to_text({{"pools", pools}}) + '\n'; }

Result<std::vector<Demand>> read_report(std::string_view line) {
  const Json report = TRY(parse_json(line));
  try {
    return report.at("pools").get<std::vector<Demand>>();
  } catch (const Json::exception& error) {
    return fail(Code::invalid, "the report is malformed: {}", error.what());
  }
}

}  // namespace davit::scaling
