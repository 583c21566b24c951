// Tensors. A tensor is shared as a frame: the layout says where its bytes are, and the caps give
// its type and shape.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cudaring/layout.hpp"

namespace cudaring {

namespace limits {
inline constexpr size_t tensor_rank = 8;
inline constexpr uint64_t tensor_bytes = uint64_t{4} << 30;
}  // namespace limits

/// A tensor's Layout::format, and the media type of its caps.
inline constexpr std::string_view tensor_format = "TENSOR";
inline constexpr std::string_view tensor_media_type = "application/x-cudaring-tensor";

/// DLPack's DLDataType.
struct ElementType {
  uint8_t code = 1;
  uint8_t bits = 8;
  uint16_t lanes = 1;

  bool operator==(const ElementType&) const = default;
};

/// The name that NumPy or PyTorch gives it, such as "float16", "bool" or "float8_e4m3fn". Several
/// lanes add "_x2" and so on, and a code that this release lacks gives "code99_16".
CUDARING_API std::string element_type_name(ElementType dtype);

/// @throws Error ErrorCode::invalid_argument if element_type_name() gives no such name.
CUDARING_API ElementType element_type_named(std::string_view name);

/// A tensor is contiguous, in row-major order. It may have no dimensions, or no elements.
struct TensorType {
  std::vector<int64_t> shape;
  ElementType dtype;

  bool operator==(const TensorType&) const = default;
};

/// @throws Error ErrorCode::limit past limits::tensor_rank or limits::tensor_bytes.
/// @throws Error ErrorCode::invalid_argument for a negative dimension, or 0 bits or lanes.
CUDARING_API size_t tensor_bytes(const TensorType& type);

/// The tensor's bytes as consecutive one-row planes, from offset 0. Throws as tensor_bytes() does.
CUDARING_API Layout tensor_layout(const TensorType& type);

/// Such as "application/x-cudaring-tensor, dtype=(string)float16, shape=(string)16x3x640x640".
CUDARING_API std::string tensor_caps(const TensorType& type);

/// The tensor that a frame holds, or nothing if it holds a picture.
/// @throws Error ErrorCode::protocol if the caps are corrupt, or do not fit the layout.
CUDARING_API std::optional<TensorType> tensor_in(const Layout& layout, std::string_view caps);

}  // namespace cudaring
