// Marks a usual frame's way through the plugin, as lib/base/heat.hpp does in the library.
#pragma once

#define PLUGIN_HOT [[gnu::hot, gnu::flatten, gnu::noinline]]
#define PLUGIN_COLD [[gnu::cold, gnu::noinline]]
