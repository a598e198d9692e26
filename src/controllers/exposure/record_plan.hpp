// Which changes give an endpoint its DNS record, or take it away, without touching what is another's.
#pragma once

#include "aws/route53.hpp"
#include "base/object.hpp"

namespace davit::controllers::exposure {

// A CNAME allows nothing beside it, so its marker has this name.
inline std::string marker_name(const std::string& domain) { return "_owner." + domain; }

// `present` holds the sets at the domain and at its marker's name. Fails with Code::already_exists if they are
// another's.
Result<aws::RecordChanges> plan_record(const ObjectKey& owner, const aws::RecordSet& wanted,
                                       const std::vector<aws::RecordSet>& present);
aws::RecordChanges plan_removal(const ObjectKey& owner, const std::string& domain,
                                const std::vector<aws::RecordSet>& present);

}  // namespace davit::controllers::exposure
