// One cache for each of several kinds, read together.
#pragma once

#include "kube/cache.hpp"

namespace davit::kube {

inline std::vector<Resource> only_if(bool wanted, std::vector<Resource> kinds) {
  return wanted ? std::move(kinds) : std::vector<Resource>();
}

class Caches {
 public:
  Caches(const Client& client, const std::vector<Resource>& kinds, const Cache::Options& options);

  // Oldest first.
  [[nodiscard]] std::vector<Object> all() const;
  [[nodiscard]] std::vector<Object> find(const std::string& word) const;
  [[nodiscard]] std::vector<const Cache*> caches() const;
  // Where an object that came from here is written.
  [[nodiscard]] Resource resource_of(const Json& object) const;

 private:
  std::vector<std::unique_ptr<Cache>> caches_;
};

}  // namespace davit::kube
