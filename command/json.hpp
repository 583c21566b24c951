#pragma once

#include <string>

#include "cudaring/fields.hpp"

namespace cudaring::command {

/// The fields as one line of JSON. A time that is not known becomes null.
std::string to_json(const Fields& fields);

}  // namespace cudaring::command
