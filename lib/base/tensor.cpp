#include "cudaring/tensor.hpp"

#include <fmt/ranges.h>

#include <array>
#include <charconv>

#include "base/caps_text.hpp"
#include "base/fail.hpp"

namespace cudaring {
namespace {

/// Indexed by DLPack's type code. If `bits` is set, the size is fixed and not appended to the name.
struct TypeName {
  std::string_view name;
  uint8_t bits = 0;
};
constexpr auto type_names = std::to_array<TypeName>({{"int"},
                                                     {"uint"},
                                                     {"float"},
                                                     {"handle"},
                                                     {"bfloat"},
                                                     {"complex"},
                                                     {"bool", 8},
                                                     {"float8_e3m4", 8},
                                                     {"float8_e4m3", 8},
                                                     {"float8_e4m3b11fnuz", 8},
                                                     {"float8_e4m3fn", 8},
                                                     {"float8_e4m3fnuz", 8},
                                                     {"float8_e5m2", 8},
                                                     {"float8_e5m2fnuz", 8},
                                                     {"float8_e8m0fnu", 8},
                                                     {"float6_e2m3fn", 6},
                                                     {"float6_e3m2fn", 6},
                                                     {"float4_e2m1fn", 4}});

/// A 2D copy's rows have to be under 2 GiB, so a large tensor is split into planes.
constexpr size_t tensor_plane_bytes = limits::tensor_bytes / limits::planes;

/// Takes `prefix` and a number off the start of `text`, if both are there.
template <class Number>
bool take_number(std::string_view& text, std::string_view prefix, Number& number) {
  if (!text.starts_with(prefix)) return false;
  const auto [end, error] =
      std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  if (error == std::errc()) text.remove_prefix(end - text.data());
  return error == std::errc();
}

}  // namespace

std::string element_type_name(ElementType dtype) {
  const std::string lanes = dtype.lanes == 1 ? "" : fmt::format("_x{}", dtype.lanes);
  if (dtype.code < type_names.size()) {
    const auto [name, bits] = type_names[dtype.code];
    if (bits == 0) return fmt::format("{}{}{}", name, dtype.bits, lanes);
    if (bits == dtype.bits) return std::string(name) + lanes;
  }
  return fmt::format("code{}_{}{}", dtype.code, dtype.bits, lanes);
}

ElementType element_type_named(std::string_view name) {
  // Try each type code with the numbers parsed from `name`, until one formats back to `name`.
  for (size_t code = 0; code <= type_names.size(); ++code) {
    ElementType dtype{static_cast<uint8_t>(code)};
    std::string_view rest = name;
    if (code == type_names.size()) {
      if (take_number(rest, "code", dtype.code)) take_number(rest, "_", dtype.bits);
    } else if (const auto [stem, bits] = type_names[code]; bits == 0) {
      take_number(rest, stem, dtype.bits);
    } else {
      dtype.bits = bits;
      rest.remove_prefix(std::min(stem.size(), rest.size()));
    }
    take_number(rest, "_x", dtype.lanes);
    if (element_type_name(dtype) == name) return dtype;
  }
  fail(ErrorCode::invalid_argument,
       "\"{}\" is not a dtype. Use a name such as float32, bfloat16, int64 or bool", name);
}

size_t tensor_bytes(const TensorType& type) {
  check_limit("the tensor's rank", type.shape.size(), limits::tensor_rank, "dimensions");
  if (type.dtype.bits == 0 || type.dtype.lanes == 0 ||
      std::ranges::any_of(type.shape, [](int64_t size) { return size < 0; })) {
    fail(ErrorCode::invalid_argument, "There is no tensor of {} with the shape ({})",
         element_type_name(type.dtype), fmt::join(type.shape, ", "));
  }
  // An empty tensor's other dimensions are bounded too, so that its strides cannot overflow.
  __uint128_t bits = __uint128_t{type.dtype.bits} * type.dtype.lanes;
  for (const int64_t size : type.shape)
    bits = std::min<__uint128_t>(bits * std::max<int64_t>(size, 1), INT64_MAX);
  const auto bytes = static_cast<uint64_t>((bits + 7) / 8);
  check_limit("the tensor's size", bytes, limits::tensor_bytes, "bytes");
  return std::ranges::count(type.shape, 0) > 0 ? 0 : bytes;
}

Layout tensor_layout(const TensorType& type) {
  // A layout cannot be empty, so an empty tensor gets a byte.
  Layout layout{std::string(tensor_format), 1, 1, {}, std::max<size_t>(tensor_bytes(type), 1)};
  for (size_t offset = 0; offset < layout.size; offset += tensor_plane_bytes) {
    const size_t bytes = std::min(layout.size - offset, tensor_plane_bytes);
    layout.planes.push_back({offset, bytes, bytes, 1});
  }
  return layout;
}

std::string tensor_caps(const TensorType& type) {
  return fmt::format("{}, dtype=(string){}{}{}", tensor_media_type, element_type_name(type.dtype),
                     type.shape.empty() ? "" : ", shape=(string)", fmt::join(type.shape, "x"));
}

std::optional<TensorType> tensor_in(const Layout& layout, std::string_view caps) try {
  if (media_type_of(caps) != tensor_media_type) return std::nullopt;
  TensorType type{.dtype = element_type_named(caps_field(caps, "dtype"))};
  std::string_view shape = caps_field(caps, "shape");
  for (int64_t size = 0; take_number(shape, type.shape.empty() ? "" : "x", size);)
    type.shape.push_back(size);
  if (!shape.empty() || layout.format != tensor_format ||
      layout.planes != tensor_layout(type).planes) {
    fail(ErrorCode::invalid_argument, "Its shape is not that of its bytes");
  }
  return type;
} catch (const Error& error) {
  violation("it describes an impossible tensor ({})", error.what());
}

}  // namespace cudaring
