// Names for what is made from an object, whose own name may have 253 characters, dots and a leading digit. A name that
// fits is used as it is. Any other is cut short, and a hash keeps it apart from those that begin alike.
#pragma once

#include <string>
#include <string_view>

namespace davit::api {

// The first `length` characters or fewer, fit to go before a dash.
std::string_view name_prefix(std::string_view name, size_t length);
// For a Service, a container, or one label of a domain.
std::string dns_label_for(std::string_view name, std::string_view suffix = {});
// For most other kinds.
std::string object_name_for(std::string_view name, std::string_view suffix);
// Leaves room for the hash that names its ReplicaSets, which Kubernetes before 1.34 does not.
std::string deployment_name_for(std::string_view name);
std::string label_value_for(std::string_view name);

}  // namespace davit::api
