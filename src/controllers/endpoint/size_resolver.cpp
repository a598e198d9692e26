#include "controllers/endpoint/size_resolver.hpp"

#include "aws/partition.hpp"
#include "base/encoding.hpp"
#include "base/pattern.hpp"
#include "base/process.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/weights_plan.hpp"
#include "weights/choice.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr Duration listing_timeout = 10s;
// An archive lies beside what it unpacks to, and weights shrink by less than half.
constexpr std::uint64_t archive_factor = 3;

bool names_server(std::string_view variable) { return matches_pattern(variable, "^(HF_ENDPOINT|AWS_ENDPOINT_URL.*)$"); }

// The operator's way to the servers, without its identity.
StringMap anonymous_variables() {
  StringMap variables = current_environment();
  std::erase_if(variables, [](const auto& entry) {
    return !names_server(entry.first) && entry.first != "AWS_CA_BUNDLE" && entry.first != "HF_HUB_OFFLINE";
  });
  variables["AWS_EC2_METADATA_DISABLED"] = "true";
  return variables;
}

StringMap entries_in(const Json& secret) {
  StringMap entries = string_map_at(secret, "data");
  for (auto& [name, value] : entries) value = trim(from_base64(value).value_or(""));
  return entries;
}

}  // namespace

bool SizeResolver::resolve(Inputs& inputs, RolloutState& rollout) {
  const bool is_same_revision = is_made_from(rollout.wanted, inputs);
  if (!fills_ephemeral_storage(inputs)) {
    rollout.weights_bytes = 0;
    rollout.size_error.clear();
  } else if (!is_same_revision || rollout.weights_bytes == 0) {
    const auto call = [this, inputs](const std::stop_token& stop) -> Result<Json> {
      return Json(TRY(measure(inputs, stop)));
    };
    const auto outcome = lookups_.ask(inputs.endpoint.key, inputs.metadata.uid + revision_of(inputs), call);
    if (!outcome) return false;
    const api::ResourceRequirements& given = inputs.worker.resources;
    const bool has_own_request = given.requests.contains(disk_resource) || given.limits.contains(disk_resource);
    rollout.weights_bytes = static_cast<std::uint64_t>(integer_at(outcome->value_or(Json()), ""));
    rollout.size_error = outcome->has_value() || has_own_request ? "" : shorten(outcome->error().message, 300);
  }
  inputs.weights_bytes = rollout.weights_bytes;
  return true;
}

// Those of the pod's download, as far as the operator can have them. It uses its own identity only for a granted
// bucket.
Result<StringMap> SizeResolver::variables_for(const Inputs& inputs) const {
  const api::ModelSource& source = inputs.endpoint.source;
  const std::string& ns = inputs.endpoint.key.ns;
  StringMap variables = anonymous_variables();
  if (const std::string& name = inputs.settings.credentials_secret; !name.empty()) {
    for (const auto& [variable, value] : entries_in(TRY(client_.get(kube::secrets, {ns, name})))) {
      if (names_server(variable) && value != value_of(variables, variable)) {
        return fail(Code::denied, "{} names another server, which the operator does not call",
                    api::credentials_annotation);
      }
      if (matches_pattern(variable, "^(HF_TOKEN|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN))$")) {
        variables[variable] = value;
      }
    }
  } else {
    if (source.type == api::ModelSource::Type::s3 && inputs.options.grants.check(ns, "buckets", source.origin)) {
      variables = current_environment();
    }
    for (const auto& [variable, value] : inputs.options.helper_environment) variables[variable] = value;
  }
  if (source.token) {
    const StringMap entries = entries_in(client_.get(kube::secrets, {ns, source.token->name}).value_or(Json()));
    if (entries.contains(source.token->key)) variables["HF_TOKEN"] = entries.at(source.token->key);
  }
  if (aws::is_region_name(source.region)) variables["AWS_REGION"] = source.region;
  return variables;
}

Result<std::uint64_t> SizeResolver::measure(const Inputs& inputs, const std::stop_token& stop) const {
  const StringMap variables = TRY(variables_for(inputs));
  const auto source = TRY(weights::open_source(source_uri(inputs.endpoint.source), variables));
  std::stop_source deadline;
  const std::stop_callback pass_on(stop, [&] { deadline.request_stop(); });
  const std::jthread timer([&](const std::stop_token& done) {
    if (sleep_for(listing_timeout, done)) deadline.request_stop();
  });
  Result<weights::Listing> listed = source->list(deadline.get_token());
  if (!listed && deadline.stop_requested()) {
    return fail(Code::unavailable, "the source gave no listing within {}", format_duration(listing_timeout));
  }
  weights::Listing listing = TRY(std::move(listed));
  if (source->offers_choice()) listing = weights::choose_weights(listing, filter_for(inputs));
  return listing.bytes() * (listing.is_archive ? archive_factor : 1);
}

}  // namespace davit::controllers::endpoint
