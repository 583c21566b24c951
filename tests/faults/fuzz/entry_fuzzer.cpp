// A ring that its producer fills with anything. An entry that is accepted lies within its frame.
#include <unistd.h>

#include "faults/fuzz/input.hpp"
#include "frames/entries.hpp"

using namespace cudaring;

struct Descriptors {
  frames::FrameDescriptor frame;
  frames::FormatDescriptor format;
};

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const os::SharedMemory ring("ring", frames::ring_size(1), os::Access::read);
  std::byte* const memory = ring.mapping.data();
  frames::EntryReader reader(os::Fd(dup(ring.fd.get())), 1);

  // Several entries in turn, since the reader remembers the last one's format.
  for (fuzz::Input input(data, size); !input.empty();) {
    const auto cell = frames::Cell::from_word(input.take<uint64_t>());
    const auto header = input.take<uint64_t>();
    const auto descriptors = input.take<Descriptors>();
    std::memcpy(memory, &header, sizeof header);
    std::memcpy(&memory[frames::ring_size(0)], &descriptors, sizeof descriptors);

    if (reader.ended()) fuzz::accepted([&] { (void)reader.final_stream_data(); });
    frames::Entry entry;
    if (!fuzz::accepted([&] { entry = reader.read(cell); })) continue;
    const Layout& layout = entry.format->layout;
    fuzz::require(entry.sequence == cell.sequence && layout.format == printable(layout.format));
    for (const Plane& plane : layout.planes) {
      const __uint128_t last_row = plane.offset + (__uint128_t{plane.stride} * (plane.rows - 1));
      fuzz::require(last_row + plane.row_bytes <= layout.size);
    }
  }
  return 0;
}
