// The NAL unit types of H.264 and H.265, from table 7-1 of each standard.
#pragma once

namespace cudaring::h264 {
inline constexpr unsigned non_idr = 1, partition_a = 2, idr = 5, sei = 6, sps = 7, pps = 8,
                          delimiter = 9, filler = 12;
}  // namespace cudaring::h264

namespace cudaring::h265 {
inline constexpr unsigned first_leading = 6, last_leading = 9, first_irap = 16, idr_w_radl = 19,
                          idr_n_lp = 20, cra = 21, vps = 32, sps = 33, pps = 34, delimiter = 35,
                          end_of_sequence = 36, filler = 38, prefix_sei = 39, suffix_sei = 40;
}  // namespace cudaring::h265
