// Models on the Hugging Face hub, or on a mirror of it.
#pragma once

#include "weights/origin_client.hpp"
#include "weights/source.hpp"

namespace davit::weights {

inline constexpr std::string_view hub_scheme = "hf://";

struct HubModel {
  // "OWNER/MODEL"
  std::string repository;
  // A branch, a tag or a commit. Empty is "main".
  std::string revision;
  std::string location;

  [[nodiscard]] std::string uri() const;
};

// "hf://OWNER/MODEL[:REVISION][/LOCATION]". A slash in a revision is written %2F.
Result<HubModel> parse_hub_uri(std::string_view uri);

struct HubAccess {
  std::string endpoint = "https://huggingface.co";
  std::string token;
  bool offline = false;

  // The variables, and the token file, that Hugging Face's own tools use.
  static HubAccess from(const StringMap& variables);
};

class Hub final : public Source {
 public:
  Hub(HubModel model, HubAccess access);

  [[nodiscard]] Result<std::string> resolve_commit(const std::stop_token& stop) const;

  [[nodiscard]] bool is_pinned() const override;
  [[nodiscard]] Strings aliases(const Listing& listing) const override;
  [[nodiscard]] bool offers_choice() const override { return is_plain_path(model_.location); }
  [[nodiscard]] Result<Listing> list(const std::stop_token& stop) const override;
  [[nodiscard]] Result<> read(const ReadRequest& read) const override;
  void on_hash_mismatch(const File& /*file*/) const override { client_.reconnect(); }

 private:
  [[nodiscard]] Result<Json> describe_revision(const std::stop_token& stop) const;
  [[nodiscard]] Result<std::vector<File>> list_tree(const std::string& commit, const std::stop_token& stop) const;
  [[nodiscard]] Result<> describe_file(const std::string& commit, File& file, const std::stop_token& stop) const;
  [[nodiscard]] std::string file_url(const std::string& commit, const File& file) const;
  [[nodiscard]] Result<http::Response> call(http::Request request) const;
  [[nodiscard]] Failure explain(const http::Response& refusal) const;

  HubModel model_;
  HubAccess access_;
  OriginClient client_;
};

}  // namespace davit::weights
