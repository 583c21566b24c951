#include "gst/sink/truncation.hpp"

#include <algorithm>
#include <bit>

#include "gst/sink/upstream.hpp"

namespace cudaring::gst {
namespace {

using namespace std::string_view_literals;

/// Follows a series of records from `at`, and tells whether the last one overruns the file.
/// `size_at` gives a record's size, or 0 for anything else, such as padding or a vendor's trailer.
template <class SizeAt>
bool last_record_is_cut(const MediaFile& file, uint64_t at, SizeAt size_at) {
  for (const uint64_t end = file.size(); at < end;) {
    const uint64_t bytes = size_at(at);
    if (bytes == 0) return false;
    if (bytes > end - at) return true;
    at += bytes;
  }
  return false;
}

/// Whether there are zeros at `at` and at the end, as in a preallocated download that was stopped.
bool is_unwritten_from(const MediaFile& file, uint64_t at) {
  return file.big_endian(at, 8) == 0 && file.big_endian(file.size() - 8, 8) == 0;
}

/// An MP4 file is a tree of boxes, each of which starts with its size and its type.
struct Box {
  /// The type is empty if there is no box at `at`. A box may overrun `limit`.
  static Box read(const MediaFile& file, uint64_t at, uint64_t limit) {
    if (at + 8 > limit) return {};
    uint64_t bytes = file.big_endian(at, 4);
    const uint64_t header_bytes = bytes == 1 ? 16 : 8;
    if (bytes == 1) bytes = file.big_endian(at + 8, 8);
    if (bytes == 0) bytes = limit - at;
    if (bytes < header_bytes || bytes > INT64_MAX - at) return {};
    return {file.read(at + 4, 4), at + header_bytes, at + bytes};
  }

  /// The first box of that type in this one.
  [[nodiscard]] Box child(const MediaFile& file, std::string_view wanted) const {
    Box box = read(file, start, end);
    while (box && box.type != wanted) box = read(file, box.end, end);
    return box.end <= end ? box : Box();
  }

  explicit operator bool() const { return !type.empty(); }

  std::string type;
  uint64_t start = 0;  ///< Of its contents.
  uint64_t end = 0;
};

/// Whether a track is video, and the file lacks the last picture that its sample tables list.
bool lacks_last_picture(const MediaFile& file, const Box& track) {
  const Box media = track.child(file, "mdia");
  if (file.read(media.child(file, "hdlr").start + 8, 4) != "vide") return false;
  const Box tables = media.child(file, "minf").child(file, "stbl");
  const Box long_offsets = tables.child(file, "co64");
  const Box offsets = long_offsets ? long_offsets : tables.child(file, "stco");
  const Box runs = tables.child(file, "stsc");
  const Box sizes = tables.child(file, "stsz");
  if (!offsets || !runs || !sizes) return false;

  const auto field = [&](const Box& box, uint64_t index) {
    return file.big_endian(box.start + (4 * index), 4);
  };
  const uint64_t chunks = field(offsets, 1);
  const uint64_t in_last_chunk = field(runs, 3 * field(runs, 1));
  const uint64_t fixed_size = field(sizes, 1);  // Only uncompressed pictures have one.
  const uint64_t samples = field(sizes, 2);
  if (chunks == 0 || in_last_chunk == 0 || in_last_chunk > samples) return false;

  const size_t width = long_offsets ? 8 : 4;
  uint64_t end = file.big_endian(offsets.start + 8 + ((chunks - 1) * width), width);
  if (fixed_size != 0) return end + (in_last_chunk * fixed_size) > file.size();
  if (sizes.start + (4 * (3 + samples)) > sizes.end) return false;
  uint64_t bytes = 0;
  for (uint64_t sample = samples - in_last_chunk; sample < samples; ++sample) {
    bytes = field(sizes, 3 + sample);
    end += bytes;
  }
  // No compressed picture starts with so many zeros.
  constexpr size_t zeros = 8;
  return end > file.size() || (bytes >= zeros && is_unwritten_from(file, end - bytes));
}

bool mp4_is_truncated(const MediaFile& file) {
  const uint64_t size = file.size();
  std::string last_type;
  for (Box box = Box::read(file, 0, size); box; box = Box::read(file, box.end, size)) {
    // Anything else may be a vendor's trailer, which players ignore.
    if (box.end > size) return box.type == "mdat" || box.type == "moof" || box.type == "moov";
    last_type = box.type;
    if (box.type != "moov") continue;
    for (Box in = Box::read(file, box.start, box.end); in; in = Box::read(file, in.end, box.end)) {
      if (in.type == "trak" && in.end <= box.end && lacks_last_picture(file, in)) return true;
    }
  }
  return last_type == "moof";  // A fragment's index, without its media.
}

/// A Matroska file is a tree of elements, each of which starts with its ID and its size. A file
/// that was written as a stream leaves the outer sizes unknown.
bool matroska_is_truncated(const MediaFile& file) {
  enum Id : uint32_t { segment = 0x18538067, cluster = 0x1f43b675, block = 0xa3, group = 0xa0 };
  // A number's first 1 bit tells its length.
  const auto length_at = [&](uint64_t offset) -> size_t {
    return std::countl_zero(static_cast<uint8_t>(file.big_endian(offset, 1))) + 1;
  };
  const uint64_t size = file.size();
  std::optional<uint64_t> segment_end;
  for (uint64_t at = 0; at < segment_end.value_or(size);) {
    const size_t id_length = length_at(at);
    if (id_length > 4) return segment_end && is_unwritten_from(file, at);
    const uint64_t id = file.big_endian(at, id_length);
    // Any other ID may be the first letters of a trailer.
    const bool has_media = id == segment || id == cluster || id == block || id == group;
    if (at + id_length >= size) return has_media;
    const size_t size_length = length_at(at + id_length);
    if (size_length > 8) return false;

    const uint64_t unknown = (uint64_t{1} << (7 * size_length)) - 1;
    const uint64_t bytes = file.big_endian(at + id_length, size_length) & unknown;
    at += id_length + size_length;
    if (bytes == unknown) continue;
    if (at + bytes > size) return has_media;
    if (id == segment) {
      segment_end = at + bytes;
    } else {
      at += bytes;
    }
  }
  return false;
}

/// An AVI file is a series of RIFF chunks, of up to 1 GiB each, with lists of chunks in them. The
/// writer fills in the sizes of both at the end, unless it is killed or writes to a pipe.
bool avi_is_truncated(const MediaFile& file) {
  constexpr uint64_t list_header_bytes = 12;
  const uint64_t size = file.size();
  uint64_t riff_end = 0;
  for (uint64_t at = 0; at + 8 <= size;) {
    const std::string id = file.read(at, 4);
    if (id.size() < 4) return false;  // A read error.
    const uint64_t bytes = file.little_endian(at + 4, 4);
    const bool is_list = id == "RIFF" || id == "LIST";
    if (is_list && (bytes == 0 || bytes == UINT32_MAX)) {
      at += list_header_bytes;
      continue;
    }
    // A stream's chunks are named by its number, as in "00dc".
    const bool is_media = g_ascii_isdigit(id[0]) && g_ascii_isdigit(id[1]) &&
                          (id.ends_with("dc") || id.ends_with("db") || id.ends_with("wb"));
    const uint64_t end = at + 8 + bytes;
    if (end > size) return is_list || is_media;
    if (id == "\0\0\0\0"sv) return at < riff_end && is_unwritten_from(file, at);
    if (id == "RIFF") riff_end = end;
    if (id == "idx1") riff_end = 0;  // The index comes last, so padding may follow.
    at = id == "RIFF" ? at + list_header_bytes : end + (bytes % 2);
  }
  return false;
}

/// The packets of MPEG-TS, or of M2TS, as from a camcorder, which puts a timestamp before each.
struct TsPackets {
  [[nodiscard]] bool has_sync_byte(const MediaFile& file, uint64_t packet) const {
    return file.big_endian((packet * bytes) + header_at, 1) == 0x47;
  }

  [[nodiscard]] bool are_in(const MediaFile& file) const {
    for (uint64_t packet = 0; packet < 4; ++packet) {
      if (!has_sync_byte(file, packet)) return false;
    }
    return true;
  }

  /// Leftover bytes are a packet only if they start with the sync byte and PID of a recent one.
  [[nodiscard]] bool last_is_cut(const MediaFile& file) const {
    constexpr uint64_t recent = 4096;
    constexpr uint64_t sync_and_pid = 0xff1fff;
    const uint64_t size = file.size();
    const uint64_t whole = size / bytes;
    if (size % bytes <= header_at) return false;
    const uint64_t missing_bytes = 3 - std::min<uint64_t>((size % bytes) - header_at, 3);
    const auto header_of = [&](uint64_t packet) {
      return (file.big_endian((packet * bytes) + header_at, 3) & sync_and_pid) >>
             (8 * missing_bytes);
    };
    if (!has_sync_byte(file, whole - 1) || !has_sync_byte(file, whole)) return false;
    const uint64_t last = header_of(whole);
    for (uint64_t back = 1; back <= std::min(whole, recent); ++back) {
      if (header_of(whole - back) == last) return true;
    }
    return false;
  }

  uint64_t bytes;
  uint64_t header_at;
};

constexpr std::string_view pack_start_code = "\0\0\1\xba"sv;

/// MPEG-PS is a series of packs, each a header and some packets. Only the last pack is read.
bool mpeg_ps_is_truncated(const MediaFile& file) {
  const uint64_t size = file.size();
  const uint64_t tail_bytes = std::min<uint64_t>(size, 1 << 20);
  const size_t pack = file.read(size - tail_bytes, tail_bytes).rfind(pack_start_code);
  if (pack == std::string::npos) return false;
  return last_record_is_cut(file, size - tail_bytes + pack, [&](uint64_t at) -> uint64_t {
    const uint64_t code = file.big_endian(at, 4);
    if (code > 0x1ba && code <= 0x1ff) return 6 + file.big_endian(at + 4, 2);
    if (code != 0x1ba) return 0;
    const bool is_mpeg2 = file.big_endian(at + 4, 1) >> 6 == 1;
    return is_mpeg2 ? 14 + (file.big_endian(at + 13, 1) & 7) : 12;
  });
}

/// An FLV tag has an 11-byte header, which ends in three zeros, and is followed by its own size.
bool flv_is_truncated(const MediaFile& file) {
  return last_record_is_cut(file, file.big_endian(5, 4) + 4, [&](uint64_t at) -> uint64_t {
    const uint64_t bytes = file.big_endian(at + 1, 3);
    return bytes > 0 && file.read(at + 8, 3) == "\0\0\0"sv ? 11 + bytes + 4 : 0;
  });
}

/// An IVF frame starts with its size, and a 64-bit timestamp whose top bytes are zero.
bool ivf_is_truncated(const MediaFile& file) {
  return last_record_is_cut(file, file.little_endian(6, 2), [&](uint64_t at) -> uint64_t {
    const uint64_t bytes = file.little_endian(at, 4);
    return bytes > 0 && file.read(at + 10, 2) == "\0\0"sv ? 12 + bytes : 0;
  });
}

/// The GUIDs of ASF's header and data objects differ only in their first byte.
constexpr std::string_view asf_guid_tail = "\x26\xb2\x75\x8e\x66\xcf\x11";

/// An ASF object, as in WMV, starts with its GUID and its size.
bool asf_is_truncated(const MediaFile& file) {
  return last_record_is_cut(file, 0, [&](uint64_t at) {
    return file.read(at + 1, 7) == asf_guid_tail ? file.little_endian(at + 16, 8) : 0;
  });
}

constexpr std::string_view mxf_key_prefix = "\x06\x0e\x2b\x34";

/// An MXF item starts with a 16-byte key, and its size in BER.
bool mxf_is_truncated(const MediaFile& file) {
  return last_record_is_cut(file, 0, [&](uint64_t at) -> uint64_t {
    const uint64_t first = file.big_endian(at + 16, 1);
    if (file.read(at, 4) != mxf_key_prefix || first > 0x88) return 0;
    const uint64_t size_length = first < 0x80 ? 0 : first - 0x80;
    return 17 + size_length + (first < 0x80 ? first : file.big_endian(at + 17, size_length));
  });
}

bool is_truncated(const MediaFile& file) {
  const auto has = [&](uint64_t at, std::string_view signature) {
    return file.read(at, signature.size()) == signature;
  };
  if (has(4, "ftyp")) return mp4_is_truncated(file);
  if (has(0, "\x1a\x45\xdf\xa3")) return matroska_is_truncated(file);
  if (has(8, "AVI ")) return avi_is_truncated(file);
  if (has(0, pack_start_code)) return mpeg_ps_is_truncated(file);
  if (has(0, "FLV\1")) return flv_is_truncated(file);
  if (has(0, "DKIF")) return ivf_is_truncated(file);
  if (has(1, asf_guid_tail)) return asf_is_truncated(file);
  if (has(0, mxf_key_prefix)) return mxf_is_truncated(file);
  for (const TsPackets packets : {TsPackets{188, 0}, TsPackets{192, 4}}) {
    if (packets.are_in(file)) return packets.last_is_cut(file);
  }
  return false;
}

}  // namespace

void TruncationCheck::open_inputs_of(GstElement* sink) {
  files_.clear();
  for (const std::string& path : input_files_of(sink)) files_.try_emplace(path, path);
}

std::optional<std::string> TruncationCheck::find_truncated_input_of(GstElement* sink) {
  for (const std::string& path : input_files_of(sink)) {
    // An input that was linked after the stream started is not open yet.
    if (is_truncated(files_.try_emplace(path, path).first->second)) return path;
  }
  return std::nullopt;
}

}  // namespace cudaring::gst
