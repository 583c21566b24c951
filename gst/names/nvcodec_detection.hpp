#pragma once

#include <gst/gst.h>

namespace cudaring::gst {

/// Whether nvcodec will have its elements in the registry once the current scan has ended. A scan
/// may run in a helper process whose own registry is empty, so this looks at the files instead.
bool nvcodec_will_offer_elements();

/// Makes GStreamer rescan `plugin` when nvcodec is added, removed or changed.
void depend_on_nvcodec(GstPlugin* plugin);

/// Whether nvcodec, if it is scanned now, finds the driver that it needs to register any element.
/// The tests link their own, to go with their stand-in for nvcodec.
bool nvcodec_can_run();

}  // namespace cudaring::gst
