// At a camera's rate each frame finds the caches cold, so its time goes by the lines and pages of
// code that it touches. These keep that code together, without what a frame seldom needs.
#pragma once

/// On a function that each frame enters. All that it calls is inlined, from any file.
#define CUDARING_HOT [[gnu::hot, gnu::flatten, gnu::noinline]]

/// On one that is called from there, but not for a usual frame. Its callers have to see the mark,
/// so it goes on the declaration, unless that is public.
#define CUDARING_COLD [[gnu::cold, gnu::noinline]]
