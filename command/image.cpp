#include "image.hpp"

#include <png.h>
#include <turbojpeg.h>

#include <cmath>

#include "base/caps_text.hpp"
#include "base/fail.hpp"

namespace cudaring::command {

RgbImage to_image(Frame& frame, uint32_t longest_side) {
  const double width = frame.layout().width * pixel_aspect_of(frame.info().caps).value();
  const double height = frame.layout().height;
  const double scale = std::min(longest_side / std::max(width, height), 1.0);
  const auto pixels = [&](double length) {
    return uint32_t(std::max(std::round(length * scale), 1.0));
  };
  const TensorOptions options{.width = pixels(width),
                              .height = pixels(height),
                              .fit = Fit::stretch,
                              .dtype = DataType::uint8,
                              .layout = TensorLayout::nhwc,
                              .interpolation = Interpolation::antialias};
  const Batch batch = to_tensor(std::array{&frame}, options);
  return {options.width, options.height, batch.tensor().copy_to(Memory::host)};
}

std::string encode_png(const RgbImage& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = image.width,
                .height = image.height,
                .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&png, file.data(), &size, 0, image.pixels.read_on(), 0, nullptr) ==
      0) {
    fail(ErrorCode::system, "Cannot encode the PNG: {}", png.message);
  }
  file.resize(size);
  return file;
}

std::string encode_jpeg(const RgbImage& image, int quality) {
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  const int width = int(image.width);
  const int height = int(image.height);
  unsigned long size = tjBufSize(width, height, TJSAMP_420);
  std::string file(size, '\0');
  auto* out = reinterpret_cast<unsigned char*>(file.data());
  if (tjCompress2(encoder.get(), reinterpret_cast<const unsigned char*>(image.pixels.read_on()),
                  width, 0, height, TJPF_RGB, &out, &size, TJSAMP_420, quality,
                  TJFLAG_NOREALLOC) != 0) {
    fail(ErrorCode::system, "Cannot encode the JPEG: {}", tjGetErrorStr2(encoder.get()));
  }
  file.resize(size);
  file.shrink_to_fit();
  return file;
}

}  // namespace cudaring::command
