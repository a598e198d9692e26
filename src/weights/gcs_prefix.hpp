// A model in a Google Cloud Storage bucket. An object must keep the generation that was listed.
#pragma once

#include "weights/google_token.hpp"
#include "weights/source.hpp"

namespace davit::weights {

inline constexpr std::string_view gcs_scheme = "gs://";

class GcsPrefix final : public Source {
 public:
  GcsPrefix(BucketUri uri, const StringMap& variables);

  [[nodiscard]] Result<Listing> list(const std::stop_token& stop) const override;
  [[nodiscard]] Result<> read(const ReadRequest& read) const override;

 private:
  [[nodiscard]] Result<std::vector<File>> list_objects(const std::string& prefix, const std::stop_token& stop) const;
  [[nodiscard]] Result<http::Response> send(http::Request request) const;
  [[nodiscard]] std::string id_of(const std::string& name, std::string_view generation) const;

  BucketUri uri_;
  std::string objects_url_;
  mutable GoogleToken token_;
  http::Client client_{{.is_for_files = true}};
};

}  // namespace davit::weights
