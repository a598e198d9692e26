#include "agent/resolved_listings.hpp"

#include "api/model_cache.hpp"

namespace davit::agent {
namespace {

// With their hashes, this many fit in a ConfigMap.
constexpr size_t max_files = 3000;

std::optional<weights::Listing> listing_in(const Json& config_map) {
  std::optional<weights::Record> record = weights::parse_record(text_at(config_map, "data.listing"));
  return record ? std::optional(std::move(record->listing)) : std::nullopt;
}

bool adds_to(const weights::Listing& proposed, const weights::Listing& current) {
  if (proposed.is_same_as(current)) return proposed.has_all_hashes() && !current.has_all_hashes();
  return proposed.left_out.empty() && proposed.is_same_as(current.whole());
}

}  // namespace

ResolvedListings::ResolvedListings(const kube::Client& client, std::string ns,
                                   std::function<void(const Json&)> on_change)
    : client_(client),
      ns_(std::move(ns)),
      cache_(client, kube::config_maps,
             {.query = {ns_, std::string(api::copy_label)}, .on_change = std::move(on_change)}) {}

std::optional<weights::Listing> ResolvedListings::find(const std::string& copy) const {
  const kube::Object config_map = cache_.get(key_for(copy));
  return config_map ? listing_in(*config_map) : std::nullopt;
}

Result<weights::Listing> ResolvedListings::propose(const std::string& copy, const weights::Listing& listing) const {
  if (const size_t count = listing.files.size() + listing.left_out.size(); count > max_files) {
    return fail(Code::too_large, "the model has {} files, and a cache takes at most {}", count, max_files)
        .next_step("name fewer, or an archive of them");
  }
  Json config_map = kube::config_maps.stub(key_for(copy));
  config_map["metadata"]["labels"] = {{api::copy_label, copy}};
  config_map["data"] = {{"listing", weights::format_record({.listing = listing})}};
  const Result<Json> created = client_.create(kube::config_maps, config_map);
  if (created) return listing;
  if (created.error().code != Code::already_exists) return fail(created.error());

  const Json stored = TRY(client_.get(kube::config_maps, key_of(config_map)));
  std::optional<weights::Listing> current = listing_in(stored);
  if (current && !adds_to(listing, *current)) return std::move(*current);
  config_map["metadata"]["resourceVersion"] = version_of(stored);
  TRY(client_.replace(kube::config_maps, config_map));
  return listing;
}

Result<> ResolvedListings::withdraw(const std::string& copy) const {
  return kube::ignore_missing(client_.remove(kube::config_maps, key_for(copy)));
}

}  // namespace davit::agent
