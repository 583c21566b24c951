#pragma once

#include "base/survey.hpp"

namespace cudaring::command {

/// The rings' statistics, in Prometheus's text format.
std::string to_prometheus(const std::vector<RingAnswer>& rings);

}  // namespace cudaring::command
