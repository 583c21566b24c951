"""embed.py HEADER FILE...: writes a C++ header that has the page's files."""

import sys
from pathlib import Path

MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

HEADER = """#pragma once
#include <string_view>

struct PageFile {{
  std::string_view name;
  const char* media_type;
  std::string_view text;
}};
inline constexpr PageFile page_files[] = {{
{rows}
}};
"""


def row_of(file: Path) -> str:
    media_type = f"{MEDIA_TYPES[file.suffix]}; charset=utf-8"
    return f'{{"{file.name}", "{media_type}", R"page({file.read_text("utf-8")})page"}},'


header, *files = map(Path, sys.argv[1:])
header.write_text(HEADER.format(rows="\n".join(map(row_of, files))), "utf-8")
