"""Twelve kernels of ciphers and hashes, taken from libsodium and PQClean."""

from pathlib import Path

from .. import tools
from ..instances import WORK
from . import corpus
from .importing import import_files
from .machines import Machine, llvm_tool

FOLDER = WORK / "ciphers"
# Each function, and the file that has it.
FUNCTIONS = {
    "SHA256_Transform": "crypto_hash/sha256/cp/hash_sha256_cp.c",
    "SHA512_Transform": "crypto_hash/sha512/cp/hash_sha512_cp.c",
    "KeccakF1600_StatePermute": "fips202.c",
    "chacha20_encrypt_bytes": "crypto_stream/chacha20/ref/chacha20_ref.c",
    "crypto_core_salsa": "crypto_core/salsa/ref/core_salsa_ref.c",
    "blake2b_compress_ref": "crypto_generichash/blake2b/ref/blake2b-compress-ref.c",
    "poly1305_blocks": "crypto_onetimeauth/poly1305/donna/poly1305_donna.c",
    "fe25519_mul": "private/ed25519_ref10.h",
    "fe25519_sq": "private/ed25519_ref10.h",
    "crypto_shorthash_siphash24": "crypto_shorthash/siphash24/ref/shorthash_siphash24_ref.c",
    "sc25519_reduce": "crypto_core/ed25519/ref10/ed25519_ref10.c",
    "br_aes_ct64_bitslice_Sbox": "aes.c",
}
# The arguments of those that do not take up to four of the driver's buffers alone.
CALLS = {
    "chacha20_encrypt_bytes": ("a", "b", "c", "1024ull"),
    "crypto_core_salsa": ("a", "b", "c", "d", "20"),
    "poly1305_blocks": ("a", "b", "1024ull"),
    "crypto_shorthash_siphash24": ("a", "b", "1024ull", "c"),
}


def compiler_flags(machine: Machine) -> list[str]:
    crates = corpus.fetch_crates()
    sodium, clean = crates["libsodium-sys"] / "libsodium/src/libsodium", crates["pqcrypto-internals"]
    folders = [sodium, sodium / "include/sodium", clean / "cfiles", clean / "include"]
    # What libsodium's `configure` would find.
    macros = ["CONFIGURED=1", "NATIVE_LITTLE_ENDIAN", *(["HAVE_TI_MODE"] if "64" in machine.name else [])]
    return [*(f"-I{folder}" for folder in folders), *(f"-D{macro}" for macro in macros)]


def imported(binary: Path, machine: Machine, *options: str) -> list[Path]:
    flags = compiler_flags(machine)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, file in FUNCTIONS.items():
        # Taking its address keeps a function that would only be inlined.
        (FOLDER / f"{name}.c").write_text(f'#include "{file}"\nvoid *kept = {name};\n', encoding="utf-8")
    import_files(
        binary, machine, [(FOLDER / f"{name}.c", flags) for name in FUNCTIONS], FOLDER / machine.name, *options
    )
    return [FOLDER / machine.name / name / f"{name}.json" for name in FUNCTIONS]


def program(name: str, machine: Machine, folder: Path) -> corpus.Program:
    """One call of an imported function. Its IR is alone in its file, so that `cc` spends no time on others."""
    path, flags = folder / f"{name}.bc", [*machine.flags, *compiler_flags(machine), "-O2", "-w"]
    alone = ["-passes=internalize,globaldce", "-internalize-public-api-list=kept"]
    tools.require([llvm_tool("clang"), *flags, "-emit-llvm", "-c", FOLDER / f"{name}.c", "-o", path], "clang failed")
    tools.require([llvm_tool("opt"), *alone, path, "-o", path], "opt failed")
    arguments = CALLS.get(name, ("a", "b", "c", "d"))
    parameters = ",".join(f"__typeof__({own})" for own in arguments)
    macros = f"-DPARAMETERS={parameters}", f"-DARGUMENTS={','.join(arguments)}"
    return corpus.Program("cipher", (path,), ("-Xclang", "-disable-llvm-passes", *macros))
