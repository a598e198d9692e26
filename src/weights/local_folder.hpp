// A model in a folder or a file that is already mounted, such as one to be copied into RAM.
#pragma once

#include "base/files.hpp"
#include "weights/source.hpp"

namespace davit::weights {

inline constexpr std::string_view folder_scheme = "file://";

class LocalFolder final : public Source {
 public:
  explicit LocalFolder(fs::path root) : root_(std::move(root)) {}

  [[nodiscard]] Result<Listing> list(const std::stop_token& stop) const override;
  [[nodiscard]] Result<> read(const ReadRequest& read) const override;

 private:
  fs::path root_;
};

}  // namespace davit::weights
