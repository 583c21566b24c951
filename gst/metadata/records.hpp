// What the elements put in a frame's metadata and stream data: "CRGS", then tagged records.
#pragma once

#include "base/records.hpp"

namespace cudaring::gst {

/// Appends a record, and before the first one "CRGS".
void add_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail = {});

/// Whether the bytes start with "CRGS". A producer other than the sink may send anything.
bool are_records(Bytes bytes);

/// Gives none unless are_records(). Records that are cut short are a violation.
std::vector<Record> read_records(Bytes bytes);

}  // namespace cudaring::gst
