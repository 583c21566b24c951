#include "gst/camera/source/tls.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::camera {
namespace {

constexpr size_t fingerprint_digits = 64;

std::string with_colons(const std::string& digits) {
  std::string text;
  for (size_t i = 0; i < digits.size(); ++i)
    text.append(i > 0 && i % 2 == 0 ? ":" : "").push_back(g_ascii_toupper(digits[i]));
  return text;
}

std::string fingerprint_of(GTlsCertificate* certificate) {
  g_autoptr(GByteArray) der = nullptr;
  g_object_get(certificate, "certificate", &der, nullptr);
  return with_colons(
      gst::take_string(g_compute_checksum_for_data(G_CHECKSUM_SHA256, der->data, der->len)));
}

GTlsCertificateFlags verify(const std::string& ca_file, GTlsCertificate* certificate,
                            const std::string& host) {
  const std::string path = gst::take_string(g_canonicalize_filename(ca_file.c_str(), nullptr));
  g_autoptr(GTlsDatabase) authorities = g_tls_file_database_new(path.c_str(), nullptr);
  if (!authorities) return G_TLS_CERTIFICATE_UNKNOWN_CA;
  g_autoptr(GSocketConnectable) identity = g_network_address_new(host.c_str(), 0);
  return g_tls_database_verify_chain(authorities, certificate,
                                     G_TLS_DATABASE_PURPOSE_AUTHENTICATE_SERVER, identity, nullptr,
                                     G_TLS_DATABASE_VERIFY_NONE, nullptr, nullptr);
}

const char* cause_of(GTlsCertificateFlags errors) {
  if ((errors & G_TLS_CERTIFICATE_UNKNOWN_CA) != 0)
    return "is signed by no authority that is trusted";
  if ((errors & G_TLS_CERTIFICATE_BAD_IDENTITY) != 0) return "is for another host name";
  if ((errors & G_TLS_CERTIFICATE_EXPIRED) != 0) return "has expired";
  if ((errors & G_TLS_CERTIFICATE_NOT_ACTIVATED) != 0) return "is not valid yet";
  return "is not valid";
}

}  // namespace

TlsTrust::TlsTrust(std::string ca_file, const std::string& fingerprint)
    : ca_file_(std::move(ca_file)) {
  std::string digits = fingerprint;
  std::erase_if(digits, [](char sign) { return sign == ':' || sign == ' '; });
  const bool is_hexadecimal =
      std::ranges::all_of(digits, [](char sign) { return g_ascii_isxdigit(sign); });
  if (!fingerprint.empty() && (digits.size() != fingerprint_digits || !is_hexadecimal)) {
    fail(ErrorCode::invalid_argument,
         "A fingerprint is the certificate's SHA-256: 64 hexadecimal digits, with or without "
         "colons");
  }
  fingerprint_ = with_colons(digits);

  if (ca_file_.empty()) return;
  g_autoptr(GError) error = nullptr;
  GList* const certificates = g_tls_certificate_list_new_from_file(ca_file_.c_str(), &error);
  const bool has_any = certificates != nullptr;
  g_list_free_full(certificates, g_object_unref);
  if (!has_any) {
    fail(ErrorCode::invalid_argument, "Cannot read a certificate from {}: {}", ca_file_,
         error ? error->message : "it has to be in the PEM format");
  }
}

std::optional<std::string> TlsTrust::objection_to(GTlsCertificate* certificate,
                                                  GTlsCertificateFlags errors,
                                                  const std::string& host) const {
  const std::string fingerprint = fingerprint_of(certificate);
  if (fingerprint == fingerprint_) return std::nullopt;
  if (!ca_file_.empty()) errors = verify(ca_file_, certificate, host);
  if (!ca_file_.empty() && errors == 0) return std::nullopt;
  return fmt::format(
      "Its certificate {}. If that is the camera's, set tls_fingerprint = \"{}\"",
      fingerprint_.empty() ? cause_of(errors) : "does not have the given fingerprint", fingerprint);
}

}  // namespace cudaring::camera
