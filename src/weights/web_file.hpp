// A model that is one file, or one archive, at an http:// or https:// URL.
#pragma once

#include "weights/origin_client.hpp"
#include "weights/source.hpp"

namespace davit::weights {

// Lines of "NAME: VALUE", for the URL's own server.
inline constexpr std::string_view headers_variable = "DAVIT_SOURCE_HEADERS";

class WebFile final : public Source {
 public:
  // The URL may end in "#sha256=HEX".
  static Result<std::unique_ptr<Source>> open(std::string_view uri, const StringMap& variables);
  WebFile(std::string url, std::string name, std::string sha256, http::Headers credentials);

  [[nodiscard]] bool is_pinned() const override { return !sha256_.empty(); }
  [[nodiscard]] Result<Listing> list(const std::stop_token& stop) const override;
  [[nodiscard]] Result<> read(const ReadRequest& read) const override;
  void on_hash_mismatch(const File& /*file*/) const override { client_.reconnect(); }

 private:
  [[nodiscard]] Result<> check(const http::Response& response) const;
  [[nodiscard]] std::string tag_of(const http::Response& head) const;

  std::string url_;
  std::string name_;
  std::string sha256_;
  OriginClient client_;
};

}  // namespace davit::weights
