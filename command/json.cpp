#include "json.hpp"

#include <nlohmann/json.hpp>

namespace cudaring::command {
namespace {

using Json = nlohmann::ordered_json;

struct ToJson {
  Json operator()(const auto& value) const { return value; }
  Json operator()(int64_t time_ns) const { return time_ns == no_time ? Json() : Json(time_ns); }
  Json operator()(const std::string& text) const { return printable(text); }

  Json operator()(const Fields& fields) const {
    Json object = Json::object();
    for (const Field& field : fields) object[field.name] = std::visit(*this, field.value);
    return object;
  }

  Json operator()(const std::vector<Fields>& list) const {
    Json array = Json::array();
    for (const Fields& fields : list) array.push_back((*this)(fields));
    return array;
  }
};

}  // namespace

std::string to_json(const Fields& fields) {
  return ToJson()(fields).dump();
}

}  // namespace cudaring::command
