// From HDR to SDR, for the kernel and its CPU twin.
//
// 1. The PQ or HLG signal becomes display light, by ITU-R BT.2100.
// 2. The EETF of ITU-R BT.2408 Annex 5, in its maxRGB form, rolls the highlights off so that the
//    content's peak lands on SDR's white. Shadows and midtones keep their light, and hues are kept.
// 3. The primaries become BT.709's, and colours outside that gamut are clipped.
// 4. The light is encoded for a BT.1886 display, as SDR video is.
#pragma once

#include "job.hpp"

namespace cudaring::preprocess {

// Light is counted from 0 to 1, where 1 is PQ's maximum.
constexpr float pq_max_nits = 10000;
/// BT.2408's HDR reference white, which is taken as the brightest that SDR can show.
constexpr float sdr_white_nits = 203;
/// HLG's signal is relative to the display. This is the peak of BT.2100's reference display.
constexpr float hlg_peak_nits = 1000;

ON_BOTH float larger(float a, float b) {
  return a > b ? a : b;
}

ON_BOTH float saturated(float value) {
  return larger(value, 0) < 1 ? larger(value, 0) : 1;
}

#ifdef __CUDACC__
ON_BOTH float fast_log2(float x) {
  return __log2f(x);
}

ON_BOTH float fast_exp2(float x) {
  return exp2f(x);
}
#else
// The C library's log2f() and exp2f() would keep the CPU's loop from being vectorized. These two
// have no branch, and are about as exact as a float.

/// For a positive, normal x.
inline float fast_log2(float x) {
  // x = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
  const int bits = __builtin_bit_cast(int, x);
  const int exponent = (bits - __builtin_bit_cast(int, 0.70710678F)) >> 23;
  const float mantissa = __builtin_bit_cast(float, bits - (exponent << 23));
  // ln(mantissa) = 2 atanh(z), by that function's series.
  const float z = (mantissa - 1) / (mantissa + 1);
  float series = 0;
  for (int n = 9; n > 0; n -= 2) series = (series * z * z) + (1 / static_cast<float>(n));
  constexpr float two_over_ln2 = 2.88539008F;
  return static_cast<float>(exponent) + (two_over_ln2 * z * series);
}

/// For an x below 127.
inline float fast_exp2(float x) {
  x = larger(x, -60);  // Arithmetic on a smaller result could reach the slow subnormal numbers.
  const int biased_exponent = static_cast<int>(x + 127.5F);
  constexpr float ln2 = 0.69314718F;  // NOLINT(modernize-use-std-numbers): no header is included
  const float rest = (x - static_cast<float>(biased_exponent - 127)) * ln2;
  float series = 1;  // Taylor's, of e^rest.
  for (int n = 7; n > 0; --n) series = 1 + (series * rest * (1 / static_cast<float>(n)));
  return series * __builtin_bit_cast(float, biased_exponent << 23);
}
#endif

/// Stands in for 0 where that has no logarithm, or would be divided by.
constexpr float almost_zero = 0x1p-60F;

/// A negative base counts as 0.
ON_BOTH float power(float base, float exponent) {
  return fast_exp2(exponent * fast_log2(larger(base, almost_zero)));
}

/// BT.2100's constants for PQ, under its names.
namespace pq {
constexpr float m1 = 2610.0F / 16384;
constexpr float m2 = 2523.0F / 32;
constexpr float c1 = 3424.0F / 4096;
constexpr float c2 = 2413.0F / 128;
constexpr float c3 = 2392.0F / 128;
}  // namespace pq

/// PQ's EOTF.
ON_BOTH float light_of_pq(float signal) {
  const float root = power(signal, 1 / pq::m2);
  return power((root - pq::c1) / (pq::c2 - (pq::c3 * root)), 1 / pq::m1);
}

/// The inverse of PQ's EOTF.
ON_BOTH float pq_of_light(float light) {
  const float root = power(light, pq::m1);
  return power((pq::c1 + (pq::c2 * root)) / (1 + (pq::c3 * root)), pq::m2);
}

/// The inverse of HLG's OETF: the scene's light, from 0 to 1.
ON_BOTH float scene_light_of_hlg(float signal) {
  constexpr float a = 0.17883277F;
  constexpr float b = 0.28466892F;
  constexpr float c = 0.55991073F;
  constexpr float log2_e = 1.44269504F;  // NOLINT(modernize-use-std-numbers): no header is included
  const float bright = (fast_exp2((signal - c) * (log2_e / a)) + b) / 12;
  return signal > 0.5F ? bright : signal * signal / 3;
}

struct Rgb {
  float red, green, blue;

  [[nodiscard]] ON_BOTH float largest() const { return larger(red, larger(green, blue)); }
  [[nodiscard]] ON_BOTH Rgb times(float gain) const {
    return {red * gain, green * gain, blue * gain};
  }
  [[nodiscard]] ON_BOTH float dot(const Rgb& other) const {
    return (red * other.red) + (green * other.green) + (blue * other.blue);
  }
};

/// Tone-maps the pixels of one HDR frame.
class ToneMapper {
 public:
  ON_BOTH explicit ToneMapper(const Hdr& hdr)
      : white_(pq_of_light(sdr_white_nits / pq_max_nits)),
        // Content that SDR can show as it is gets a roll-off too short to be seen.
        peak_(pq_of_light(larger(hdr.peak_nits, sdr_white_nits + 1) / pq_max_nits)),
        knee_((1.5F * white_) - (0.5F * peak_)) {
    if (hdr.primaries == Primaries::bt2020) {
      red_ = {1.660491F, -0.587641F, -0.072850F};
      green_ = {-0.124550F, 1.132900F, -0.008350F};
      blue_ = {-0.018151F, -0.100579F, 1.118730F};
    } else if (hdr.primaries == Primaries::display_p3) {
      red_ = {1.224940F, -0.224940F, 0};
      green_ = {-0.042057F, 1.042057F, 0};
      blue_ = {-0.019638F, -0.078636F, 1.098274F};
    }
  }

  /// Both signals run from 0 to 1.
  [[nodiscard]] ON_BOTH Rgb from_pq(const Rgb& signal) const {
    return to_sdr({light_of_pq(signal.red), light_of_pq(signal.green), light_of_pq(signal.blue)},
                  signal.largest());
  }

  [[nodiscard]] ON_BOTH Rgb from_hlg(const Rgb& signal) const {
    const Rgb scene{scene_light_of_hlg(signal.red), scene_light_of_hlg(signal.green),
                    scene_light_of_hlg(signal.blue)};
    // HLG's OOTF, with the reference display's system gamma.
    constexpr float system_gamma = 1.2F;
    const float luminance = scene.dot({0.2627F, 0.6780F, 0.0593F});
    const Rgb light = scene.times(hlg_peak_nits / pq_max_nits * power(luminance, system_gamma - 1));
    return to_sdr(light, pq_of_light(light.largest()));
  }

 private:
  /// The EETF. With the knee where BT.2408 puts it, its Hermite spline reduces to this cubic.
  [[nodiscard]] ON_BOTH float rolled_off(float signal) const {
    const float headroom = saturated((peak_ - signal) / (peak_ - knee_));
    return signal > knee_ ? white_ - ((white_ - knee_) * headroom * headroom * headroom) : signal;
  }

  /// `largest_pq` is the PQ signal of the brightest of the three colours.
  [[nodiscard]] ON_BOTH Rgb to_sdr(const Rgb& light, float largest_pq) const {
    const float gain = light_of_pq(rolled_off(largest_pq)) / larger(light.largest(), almost_zero);
    const Rgb sdr = light.times(gain * (pq_max_nits / sdr_white_nits));
    return {encoded(sdr.dot(red_)), encoded(sdr.dot(green_)), encoded(sdr.dot(blue_))};
  }

  static ON_BOTH float encoded(float light) {
    constexpr float bt1886_gamma = 2.4F;
    return saturated(power(light, 1 / bt1886_gamma));
  }

  // As PQ signals: SDR's white, the content's peak, and where the roll-off starts.
  float white_;
  float peak_;
  float knee_;
  // The shares of the frame's three primaries in each of BT.709's.
  Rgb red_{1, 0, 0};
  Rgb green_{0, 1, 0};
  Rgb blue_{0, 0, 1};
};

}  // namespace cudaring::preprocess
