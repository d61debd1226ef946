"""Windows on x86-64, under Wine, set up with the commands that docs/platforms.md gives its users."""

from pathlib import Path

from platforms import host
from platforms.system import FOLDER_NAME, System

C_COMPILER = "x86_64-w64-mingw32-gcc"


def prepare(home: Path) -> System:
    host.install_debian_packages("wine", "wine64", "gcc-mingw-w64-x86-64-win32")
    base = home / "python"
    host.install_python(base, "win-64")
    checkout = home / FOLDER_NAME / "checkout"
    host.copy_checkout(checkout)
    environment = host.ENVIRONMENT | {
        "PYTHONPATH": str(checkout),
        "WINEPREFIX": str(home / "wine"),
        "WINEDEBUG": "-all",
        "WINEPATH": f"{base};{base / 'Library' / 'bin'}",
        # No .NET and no browser. Microsoft's C and C++ libraries, since Wine's crash on an error in a backward pass.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b",
        "KMP_AFFINITY": "disabled",  # torch's OpenMP asks Wine about cores in a way that it cannot answer
        "LC_ALL": "C.UTF-8",
        "NUMBA_CACHE_DIR": str(home / "numba"),
    }
    python = home / "venv" / "Scripts" / "python.exe"
    if not python.exists():
        host.call("wine", "winecfg", "-v", "win10", environment=environment)
        _add_random_bytes_library(home / "wine" / "drive_c" / "windows" / "system32")
        host.call("wine", base / "python.exe", "-m", "venv", home / "venv", environment=environment)
    packages = ["-r", str(host.ROOT / "requirements.txt"), *host.TEST_PACKAGES]
    host.call("wine", python, "-m", "pip", "install", "--no-compile", *packages, environment=environment)
    return System(
        folder=checkout.parent,
        environment=environment,
        python=["wine", python],
        ddpg=["wine", python, "-m", "ddpg"],
        checkout=checkout,
        c_compiler=C_COMPILER,
        emulator=["wine"],
    )


def _add_random_bytes_library(system_folder: Path) -> None:
    source = Path(__file__).with_name("bcryptprimitives.c")
    host.call(C_COMPILER, "-shared", source, "-o", system_folder / "bcryptprimitives.dll")
