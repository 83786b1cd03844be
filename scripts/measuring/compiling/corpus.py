"""The libraries that are compiled, taken from packages, and the programs that run them."""

import json
from dataclasses import dataclass
from pathlib import Path

from .. import tools
from ..instances import ROOT, WORK

FOLDER = WORK / "corpus"
INCLUDES = Path("/usr/include")
FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf"
SOUND = "/usr/share/sounds/freedesktop/stereo/complete.oga"
# What a profile is taken on instead.
TRAINING = {
    FONT: "/usr/share/fonts/truetype/dejavu/DejaVuSerif.ttf",
    SOUND: "/usr/share/sounds/freedesktop/stereo/phone-incoming-call.oga",
}
MANIFEST = """\
[package]
name = "corpus"
edition = "2024"
[lib]
path = "none.rs"
[dependencies]
libz-sys = "=1.1.33"
libwebp-sys = "=0.14.5"
libsodium-sys = "=0.2.7"
pqcrypto-internals = "=0.2.11"
[workspace]
"""


@dataclass(frozen=True)
class Program:
    name: str
    # Only these are allocated by `cc` and measured.
    sources: tuple[Path, ...]
    flags: tuple[str, ...]
    arguments: tuple[str, ...] = ()

    @property
    def driver(self) -> Path:
        return ROOT / "corpus" / f"{self.name}.c"


def from_headers(name: str, headers: str, *arguments: str) -> Program:
    """Each of these libraries is one header, which a macro turns into its implementation."""
    sources = []
    for header in headers.split():
        is_stb = header.startswith("stb_")
        macros = ["XXH_STATIC_LINKING_ONLY", "XXH_IMPLEMENTATION"]
        if is_stb:
            macros = [f"{header.upper()}_IMPLEMENTATION"]
        # Other targets must not see the rest of this machine's headers.
        original = INCLUDES / ("stb" if is_stb else "") / f"{header}.h"
        tools.put(FOLDER / original.name, original.read_text(encoding="utf-8"))
        before = ["string.h", *(["stb_rect_pack.h"] if header == "stb_truetype" else [])]
        lines = [*(f"#include <{own}>" for own in before), *(f"#define {own}" for own in macros)]
        sources.append(FOLDER / f"{header}.c")
        tools.put(sources[-1], "\n".join([*lines, f"#include <{header}.h>", ""]))
    return Program(name, tuple(sources), (f"-I{FOLDER}",), arguments)


def fetch_crates() -> dict[str, Path]:
    """The folder of each."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    tools.put(FOLDER / "Cargo.toml", MANIFEST)
    command: list[str | Path] = ["cargo", "metadata", "--quiet", "--format-version=1", "--manifest-path"]
    packages = json.loads(tools.require([*command, FOLDER / "Cargo.toml"], "cargo could not fetch the corpus"))
    return {package["name"]: Path(package["manifest_path"]).parent for package in packages["packages"]}


def fetch() -> list[Program]:
    crates = fetch_crates()
    zlib, webp = crates["libz-sys"] / "src/zlib", crates["libwebp-sys"] / "vendor"
    folders = ("src/dec", "src/dsp", "src/enc", "src/utils", "sharpyuv")
    return [
        from_headers("images", "stb_image stb_image_write stb_image_resize stb_dxt"),
        from_headers("fonts", "stb_rect_pack stb_truetype", FONT),
        from_headers("sound", "stb_vorbis stb_hexwave", SOUND),
        from_headers("utilities", "xxhash stb_sprintf stb_ds stb_c_lexer stb_perlin"),
        Program("zlib", tuple(sorted(zlib.glob("*.c"))), (f"-I{zlib}", "-DZ_HAVE_UNISTD_H")),
        Program("webp", tuple(path for own in folders for path in sorted(webp.glob(f"{own}/*.c"))), (f"-I{webp}",)),
    ]
