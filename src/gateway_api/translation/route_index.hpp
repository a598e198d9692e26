// The rules of one listener, arranged so that finding a request's takes no longer with many than with few. They are
// looked up by host name, then by path, and then by the value of a header.
#pragma once

#include <unordered_map>

#include "gateway_api/translation/rule.hpp"

namespace davit::gateway_api {

class RouteIndex {
 public:
  struct Entry {
    std::shared_ptr<const Match> match;
    std::shared_ptr<const Rule> rule;
    // Of its being added, which settles ties.
    size_t order = 0;

    [[nodiscard]] bool precedes(const Entry& other) const;
  };

  // `hostname` is a pattern, as in http/host_names.hpp.
  void add(const std::string& hostname, std::shared_ptr<const Match> match, std::shared_ptr<const Rule> rule);
  // `host` is in lower case, without a port. Null if no rule matches.
  [[nodiscard]] const Entry* find(std::string_view host, const http::Head& head) const;

 private:
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  // Its keys are in the matches that its entries keep.
  template <class T>
  using TextMap = std::unordered_map<std::string_view, T>;
  // In order of precedence.
  using Entries = std::vector<Entry>;

  // The entries of one path.
  struct Bucket {
    // By the name and the value of a header that they match exactly, and those that have none.
    std::map<std::string_view, TextMap<Entries>> by_header;
    Entries others;

    Entries& list_for(const Match& match);
    [[nodiscard]] const Entry* find(const http::Head& head) const;
  };

  struct Host {
    TextMap<Bucket> by_path;
    Entries patterns;
    TextMap<Bucket> by_prefix;
    size_t longest_prefix = 0;

    [[nodiscard]] const Entry* find(const http::Head& head) const;
  };

  std::unordered_map<std::string, Host, TextHash, std::equal_to<>> hosts_;
  size_t size_ = 0;
};

}  // namespace davit::gateway_api
