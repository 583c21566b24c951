#include "gst/sink/pipeline_errors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <vector>

#include "base/mutex.hpp"
#include "gst/gobject/messages.hpp"
#include "gst/sink/upstream.hpp"

namespace cudaring::gst {
namespace {

/// Strips URIs, which may have a password or a token that consumers must not see.
std::string without_uris(const std::string& text) {
  g_autoptr(GRegex) uri = g_regex_new("://.*", G_REGEX_RAW, G_REGEX_MATCH_DEFAULT, nullptr);
  return take_string(
      g_regex_replace_literal(uri, text.c_str(), -1, 0, "://...", G_REGEX_MATCH_DEFAULT, nullptr));
}

/// The error's text on one line.
std::string text_of(GstMessage* message) {
  const Complaint complaint(message);
  std::string text = without_uris(complaint.text);
  // A decoding bin blames the installation even if its input has only audio, or only a header.
  if (GST_IS_BIN(message->src) && complaint.domain == GST_CORE_ERROR &&
      complaint.code == GST_CORE_ERROR_MISSING_PLUGIN) {
    text = "Found no video, or other wanted stream, that GStreamer can decode. It says: " + text;
  }
  std::ranges::replace(text, '\n', ' ');
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

/// An error as text for consumers. A demuxer or decoder does not know its file's name, so add that.
std::string describe_error(GstMessage* message) {
  std::string text =
      fmt::format("{}: {}", take_string(gst_object_get_name(message->src)), text_of(message));
  if (!GST_IS_ELEMENT(message->src)) return text;
  const std::vector<std::string> files = input_files_of(GST_ELEMENT_CAST(message->src));
  return files.size() == 1 ? fmt::format("{}: {}", files.front(), text) : text;
}

}  // namespace

/// The recent errors of one pipeline. Thread-safe.
class PipelineErrors::Log {
 public:
  struct Entry {
    Entry(uint64_t count, GstMessage* message) : number(count), text(describe_error(message)) {
      g_weak_ref_init(&element_, message->src);
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { g_weak_ref_clear(&element_); }

    /// Null once the element is destroyed.
    [[nodiscard]] Ref<GstObject> element() {
      return Ref(static_cast<GstObject*>(g_weak_ref_get(&element_)));
    }

    const uint64_t number;
    const std::string text;
    std::atomic<bool> has_stopped = false;
    std::atomic<bool> is_restarted = false;

   private:
    GWeakRef element_{};
  };
  using Entries = std::deque<std::shared_ptr<Entry>>;

  /// The bin's log. The first call creates it, and it records errors from then on.
  static std::shared_ptr<Log> of(GstBin* bin) {
    using Kept = std::shared_ptr<Log>;
    static const GQuark key = g_quark_from_static_string("cudaring-pipeline-errors");
    static Mutex installing;
    const Lock lock(installing);
    if (const auto* const kept = static_cast<Kept*>(g_object_get_qdata(G_OBJECT(bin), key)))
      return *kept;
    auto log = std::make_shared<Log>(bin);
    g_object_set_qdata_full(G_OBJECT(bin), key, new Kept(log),
                            [](gpointer kept) { delete static_cast<Kept*>(kept); });
    // Use the child bus, since the application may discard the pipeline bus's messages.
    gst_bus_set_sync_handler(bin->child_bus, nullptr, nullptr, nullptr);
    gst_bus_set_sync_handler(bin->child_bus, note_and_pass_on, log.get(), nullptr);
    return log;
  }

  explicit Log(GstBin* bin) : bin_(bin) {}

  [[nodiscard]] uint64_t count() const { return count_; }

  [[nodiscard]] Entries entries() const {
    const Lock lock(mutex_);
    return entries_;
  }

 private:
  /// Replaces GstBin's own sync handler, which only calls handle_message().
  static GstBusSyncReply note_and_pass_on(GstBus* /*bus*/, GstMessage* message, gpointer data) {
    Log& log = *static_cast<Log*>(data);
    if (message->src) log.note(message);
    GST_BIN_GET_CLASS(log.bin_)->handle_message(log.bin_, message);
    return GST_BUS_DROP;
  }

  void note(GstMessage* message) {
    constexpr size_t most_entries = 256;
    if (message->type == GST_MESSAGE_ERROR) {
      auto entry = std::make_shared<Entry>(++count_, message);
      const Lock lock(mutex_);
      entries_.push_back(std::move(entry));
      if (entries_.size() > most_entries) entries_.pop_front();
    } else if (message->type == GST_MESSAGE_STATE_CHANGED && count_ > 0) {
      GstState from = GST_STATE_VOID_PENDING;
      GstState to = GST_STATE_VOID_PENDING;
      gst_message_parse_state_changed(message, &from, &to, nullptr);
      if (from != GST_STATE_READY && to != GST_STATE_READY) return;
      for (const auto& entry : entries()) {
        if (entry->element().get() != message->src) continue;
        // Require a stop first, since an element can fail before it posts its change to PAUSED.
        if (to != GST_STATE_PAUSED) entry->has_stopped = true;
        if (to == GST_STATE_PAUSED && entry->has_stopped) entry->is_restarted = true;
      }
    }
  }

  GstBin* const bin_;
  std::atomic<uint64_t> count_ = 0;
  mutable Mutex mutex_;  // Innermost.
  Entries entries_ GUARDED_BY(mutex_);
};

PipelineErrors::PipelineErrors(GstElement* sink) : sink_(sink) {
  const Ref<GstObject> top = top_level_of(sink);
  if (!GST_IS_BIN(top.get())) return;
  log_ = Log::of(GST_BIN_CAST(top.get()));
  errors_before_ = log_->count();
}

std::optional<std::string> PipelineErrors::first(From from, bool has_streamed) const {
  if (!log_) return std::nullopt;
  const Ref<GstObject> top = top_level_of(sink_);
  for (const auto& entry : log_->entries()) {
    if (entry->number <= errors_before_ || entry->is_restarted) continue;
    const Ref<GstObject> element = entry->element();
    const bool is_removed = !element || !gst_object_has_as_ancestor(element.get(), top.get());
    if (is_removed ? !has_streamed : from == From::anywhere || feeds(element.get(), sink_)) {
      return entry->text;
    }
  }
  return std::nullopt;
}

}  // namespace cudaring::gst
