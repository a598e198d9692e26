// What unit tests share.
#pragma once

#include <gmock/gmock.h>

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "base/yaml.hpp"
#include "http/server.hpp"

namespace davit {

using testing::ElementsAre;
using testing::HasSubstr;

inline Json from_yaml(std::string_view text) { return yaml::parse(text, "test").value().at(0).value; }

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().text();
}

inline bool eventually(const std::function<bool()>& condition) {
  for (const TimePoint deadline = Clock::now() + 1min; Clock::now() < deadline; sleep_for(2ms, {})) {
    if (condition()) return true;
  }
  return false;
}

class ScratchFolder {
 public:
  ScratchFolder() { fs::create_directories(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { remove_tree(path_); }

  fs::path operator/(std::string_view name) const { return path_ / name; }

 private:
  fs::path path_ = fs::temp_directory_path() / ("davit-test-" + random_uuid());
};

class LocalServer {
 public:
  explicit LocalServer(http::Handler handler)
      : LocalServer(http::listen_on({"127.0.0.1", 0}).value(), std::move(handler)) {}

  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  LocalServer(http::Listener listener, http::Handler handler)
      : url_(listener.url()), server_(std::move(listener), std::move(handler)) {}

  std::string url_;
  http::Server server_;
};

}  // namespace davit
