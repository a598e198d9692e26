// A directory in the making, and the rule that settles whose a model's name is.
#pragma once

#include "gateway/directory.hpp"

namespace davit::gateway {

class Draft {
 public:
  // A name goes to the strongest claim, and among equals to the earliest.
  enum class Standing : std::uint8_t {
    firm,
    // Only an engine's word.
    adapter,
    // Of a pool that has no pods, and nothing to bring any.
    lapsed,
  };
  struct Plan {
    Route route;
    std::vector<Member> members;
  };

  // The first route of a pool stands for it.
  void add(const Route& route, Member member);
  void claim(const std::string& model, const Route& route, WallTime since, Standing standing = Standing::firm);
  // Fills in the directory's names, and returns a line for each claim of a pool's that has lost, or has won over
  // another.
  std::set<std::string> settle();

  Directory directory;
  std::map<const Pool*, Plan> plans;
  // Endpoints that ask for their traffic to be recorded.
  std::set<ObjectKey> capturing;
  // False while some pod has yet to be listed, or some engine to be asked for its models.
  bool is_whole = true;

 private:
  struct Claim {
    std::string model;
    Route route;
    std::pair<Standing, WallTime> rank;
  };

  std::vector<Claim> claims_;
};

}  // namespace davit::gateway
