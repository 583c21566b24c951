#pragma once

#include <gio/gio.h>

#include <optional>
#include <string>

#include "cudaring/common.hpp"

namespace cudaring::camera {

/// The certificates to trust for rtsps:// and https://, besides the system's authorities.
class CUDARING_API TlsTrust {
 public:
  /// Either argument may be empty.
  /// @throws Error If the file has no certificate, or the fingerprint is not a SHA-256.
  TlsTrust(std::string ca_file, const std::string& fingerprint);

  /// Checks a certificate that the system does not trust. Returns nothing if it is trusted here, or
  /// else an error that says how to trust it.
  [[nodiscard]] std::optional<std::string> objection_to(GTlsCertificate* certificate,
                                                        GTlsCertificateFlags errors,
                                                        const std::string& host) const;

 private:
  const std::string ca_file_;
  std::string fingerprint_;  // In capitals, with colons.
};

}  // namespace cudaring::camera
