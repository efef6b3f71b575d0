"""The board, its JetPack release, its power mode and its cameras."""

import os
import re
from collections.abc import Iterator

from asd_edge.doctor.finding import Finding
from asd_runtime.cameras import captures
from asd_runtime.common import machine
from asd_runtime.inference.backends.tensorrt.versions import UPGRADE_CURE

_JETPACK_OF_L4T = {32: 4, 34: 5, 35: 5, 36: 6, 38: 7, 39: 7}
_LINUX_OF_JETPACK_6_1 = 36, 4


def power_modes() -> dict[int, str]:
    modes = re.findall(
        r"^<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=([^\s>]+)", machine.system_text("etc/nvpmodel.conf"), re.MULTILINE
    )
    return {int(number): name for number, name in modes}


def power_mode() -> str | None:
    current = re.search(r"pmode:(\d+)", machine.system_text("var/lib/nvpmodel/status"))
    return current and power_modes().get(int(current[1]))


def clocks() -> str | None:
    """Each one's present and highest rate, as far as Linux tells."""
    places = {"CPU": ("sys/devices/system/cpu/cpu0/cpufreq/scaling_", 1e3)}
    for device in sorted(machine.ROOT.glob("sys/class/devfreq/*")):
        if re.search(r"gpu|ga10b", device.name):
            places["GPU"] = f"sys/class/devfreq/{device.name}/", 1e6
    parts = []
    for title, (prefix, per_megahertz) in places.items():
        now, most = (machine.system_text(f"{prefix}{which}_freq") for which in ("cur", "max"))
        if now.isdecimal() and most.isdecimal():
            parts.append(f"{title} {int(now) / per_megahertz:.0f} of {int(most) / per_megahertz:.0f} MHz")
    return ", ".join(parts) or None


def check_board() -> Iterator[Finding]:
    yield Finding("CPU", f"{machine.cpu_description()}, {os.cpu_count()} cores")
    if rates := clocks():
        yield Finding("Clocks", rates)
    if not (model := machine.jetson_model()):
        yield Finding("Board", "not a Jetson")
        return
    yield Finding("Board", model)
    if release := re.search(r"R(\d+).*?REVISION: ([\d.]+)", machine.system_text("etc/nv_tegra_release")):
        text = f"{_JETPACK_OF_L4T.get(int(release[1]), 'unknown')} (Jetson Linux {release[1]}.{release[2]})"
        too_old = (int(release[1]), int(release[2].split(".")[0])) < _LINUX_OF_JETPACK_6_1
        yield Finding("JetPack", text, "problem", UPGRADE_CURE) if too_old else Finding("JetPack", text)
    else:
        yield Finding("JetPack", "unknown", "note", "In a container, start it with --runtime nvidia.")
    mode, modes = power_mode(), power_modes()
    fastest = max(modes, key=lambda number: _watts(modes[number]), default=None)
    if mode and fastest is not None and _watts(modes[fastest]) > _watts(mode):
        yield Finding("Power mode", mode, "note", f"For full speed ({modes[fastest]}): sudo nvpmodel -m {fastest}")
    else:
        yield Finding("Power mode", mode or "unknown")


def _watts(mode: str) -> float:
    watts = re.search(r"(\d+)W", mode)
    return float("inf") if "MAXN" in mode else int(watts[1]) if watts else 0


def check_cameras() -> Iterator[Finding]:
    if not (cameras := captures.cameras()):
        cure = "Plug one in. For CSI, choose the sensor with: sudo /opt/nvidia/jetson-io/jetson-io.py"
        yield Finding("Cameras", "none", "note", cure if machine.jetson_model() else "Plug one in, or use --source.")
    for number, name in cameras.items():
        topic, text = f"Camera {number}", f"{name} (CSI, through Argus)" if captures.is_csi(name) else name
        if not os.access(machine.ROOT / f"dev/video{number}", os.R_OK | os.W_OK):
            yield Finding(
                topic, f"{text}: no permission", "problem", "Run `sudo usermod -aG video $USER`, and log in again."
            )
        elif captures.is_csi(name) and not (machine.ROOT / "tmp/argus_socket").exists():
            yield Finding(
                topic, f"{text}: Argus is not running", "problem", "Run: sudo systemctl restart nvargus-daemon"
            )
        else:
            yield Finding(topic, text)
