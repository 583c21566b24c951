// What the ends of a ring of packets read and cannot trust: the log, the NAL units in a packet, the
// times, and the results in its metadata. The input's first byte chooses among them.
#include "base/records.hpp"
#include "cudaring/results.hpp"
#include "faults/fuzz/input.hpp"
#include "packets/classifier.hpp"
#include "packets/log_reader.hpp"
#include "packets/rising_times.hpp"

namespace cudaring::packets {
namespace {

using fuzz::require;

bool lies_in(Bytes part, Bytes whole) {
  return part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size();
}

/// The input is a segment. A record that is accepted lies within it.
void read_log(Bytes input) {
  constexpr size_t size = 4096;
  static const os::SharedMemory segment("segment", size, os::Access::read);
  std::memset(segment.mapping.data(), 0, size);
  std::ranges::copy(input.first(std::min(input.size(), size)), segment.mapping.data());

  LogReader reader;
  reader.add(0, size, segment.fd);
  for (Position position = 0; const std::optional<LogRecord> record = reader.read(position);) {
    const Bytes mapped(record->segment->data(), size);
    require(lies_in(record->data, mapped) && lies_in(record->parameter_sets, mapped));
    require(record->parameter_sets_at <= record->data.size());
    require(record->info.present_time_ns == within_horizon(record->info.present_time_ns));
    position += record->size;
    require(record->size >= sizeof(RecordHeader) && position <= size);
  }
}

/// The input is records: caps under tag 0, and else packets, whose tag has their two flags.
void classify(Cursor input) {
  Classifier classifier;
  while (!input.empty()) {
    auto [tag, body] = input.take_record();
    // A copy, so that ASan sees a read past its end.
    const Bytes rest = body.rest();
    const std::vector<std::byte> bytes(rest.begin(), rest.end());
    if (tag == 0) {
      classifier.set_caps(as_text(bytes));
      continue;
    }
    const bool keyframe = (tag & 1) != 0;
    const Classifier::Verdict verdict = classifier.classify(bytes, keyframe, (tag & 2) != 0);
    require(verdict.parameter_sets_at <= bytes.size());
    require(verdict.kind == Kind::keyframe ? keyframe : verdict.parameter_sets.empty());
  }
}

/// The input is packets' times. Short of the horizon, the time of decoding never goes back.
void adjust_times(Cursor input) {
  struct Given {
    int64_t pts_ns, dts_ns, duration_ns, present_time_ns;
    uint64_t flags;
  };
  RisingTimes times;
  int64_t last_ns = INT64_MIN;
  while (!input.empty()) {
    const auto given = input.take<Given>();
    FrameInfo info{.pts_ns = within_horizon_or_none(given.pts_ns),
                   .dts_ns = within_horizon_or_none(given.dts_ns),
                   .duration_ns = within_horizon_or_none(given.duration_ns),
                   .present_time_ns = within_horizon(given.present_time_ns)};
    if (timestamp_of(info) == no_time) continue;
    if ((given.flags & 2) != 0) times.start_over();
    times.adjust(info, (given.flags & 1) != 0);
    require(info.present_time_ns == within_horizon(info.present_time_ns));
    if (info.dts_ns == no_time) continue;
    require(decode_time_of(info) >= last_ns || info.present_time_ns == horizon_ns);
    last_ns = decode_time_of(info);
  }
}

/// The input is metadata. Its regions can be printed, and published again.
void read_results(Bytes metadata) {
  require(application_bytes_in(metadata).size() <= metadata.size());
  fuzz::accepted([&] {
    for (const ReferenceTime& time : reference_times_in(metadata)) {
      require(time.reference == printable(time.reference));
    }
  });
  const std::vector<Region> regions = regions_in(metadata);
  require(regions_in(with_regions(metadata, regions)) == regions);
}

void read_one(Cursor input) {
  switch (input.take<char>()) {
    case 'l': read_log(input.rest()); break;
    case 'n': classify(input); break;
    case 't': adjust_times(input); break;
    default: read_results(input.rest());
  }
}

}  // namespace
}  // namespace cudaring::packets

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const cudaring::Cursor input(std::as_bytes(std::span(data, size)), "the input is used up");
  cudaring::fuzz::accepted([&] { cudaring::packets::read_one(input); });
  return 0;
}
