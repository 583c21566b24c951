// The messages of a viewer's stream. page/messages.js reads them, and describes their fields.
#pragma once

#include <string>

#include "view/region_matcher.hpp"

namespace cudaring::command {

void append_status(std::string& stream, std::vector<Fields> tiles, const std::string& problem);
void append_picture(std::string& stream, const std::string& tile, const MatchedPicture& matched);

}  // namespace cudaring::command
