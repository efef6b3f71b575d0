#!/usr/bin/env bash
# Installs asd-edge on JetPack 6.1 or later, for the user who runs it. It is safe to run again.
#   setup-jetson.sh            install, fetch the default model, build its engine and run the self-test
#   setup-jetson.sh --service  also start it now and at every boot
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=${ASD_EDGE_VENV:-$HOME/.local/share/asd-edge/venv}
config=${XDG_CONFIG_HOME:-$HOME/.config}/asd-edge/asd-edge.toml

fail() {
    echo "error: $1" >&2
    exit 1
}

[[ $# -eq 0 || $* == --service ]] || fail "Unknown argument $*. The only option is --service."
[[ -z ${SUDO_USER:-} ]] || fail "This would install for root. Run it without sudo: it asks when it needs to."
[[ $(uname -r) == *tegra* ]] || fail "This is not a Jetson. Run: pip install ."
release=$(sed -nE '1s/^# R([0-9]+).*REVISION: ([0-9]+).*/\1 \2/p' /etc/nv_tegra_release 2>/dev/null || true)
read -r major minor <<<"${release:-36 4}"
((100 * major + minor >= 3604)) || fail "Jetson Linux $major.$minor is too old. Upgrade to JetPack 6.1: see docs/jetson.md."

sudo apt-get update
sudo apt-get install -y build-essential python3-dev python3-venv python3-libnvinfer
# On JetPack 6, TensorRT does not load without this, even on a board that has no DLA.
if ((major == 36)); then
    sudo apt-get install -y nvidia-l4t-dla-compiler
    sudo ldconfig
fi
# JetPack's OpenCV is used where it is installed. Ubuntu's has GStreamer too.
python3 -c 'import cv2' 2>/dev/null || sudo apt-get install -y python3-opencv

# cuda-bindings must have the major version of the board's CUDA: 12 on JetPack 6, 13 on JetPack 7.
cuda=$(python3 -c 'import sys; print(12 if sys.version_info < (3, 12) else 13)')
# The board keeps its numpy, unless that is older than any ONNX Runtime accepts. The venv then gets a later 1.x.
numpy=$(python3 -c 'import numpy as n; print("numpy==" + n.__version__ if n.lib.NumpyVersion(n.__version__) >= "1.21.6" else "numpy<2")')
# TensorRT and OpenCV come from apt, so the venv has to see the system's packages.
python3 -m venv --system-site-packages "$venv"
"$venv/bin/pip" install --upgrade pip
"$venv/bin/pip" install "$here/../.." "cuda-bindings==$cuda.*" "$numpy"

mkdir -p "$HOME/.local/bin"
ln -sf "$venv/bin/asd-edge" "$venv/bin/asd-export" "$HOME/.local/bin/"
"$venv/bin/asd-edge" doctor || echo "Installed, but the problems above need their cures." >&2

if [[ $# -eq 1 ]]; then
    [[ -e $config ]] || install -D -m 600 "$here/asd-edge.toml" "$config" # It may come to hold passwords.
    # Whatever moves this user's classes must move the service's too.
    environment=""
    for name in ASD_EDGE_HOME XDG_DATA_HOME XDG_CACHE_HOME; do
        [[ -z ${!name:-} ]] || environment+="Environment=\"$name=${!name//%/%%}\""$'\n'
    done
    unit=$(<"$here/asd-edge.service")
    unit=${unit//@USER@/"$(id -un)"}
    unit=${unit//@VENV@/"${venv//%/%%}"}
    unit=${unit//@CONFIG@/"${config//%/%%}"}
    echo "${unit//@ENVIRONMENT@/"$environment"}" | sudo tee /etc/systemd/system/asd-edge.service >/dev/null
    sudo systemctl daemon-reload
    sudo systemctl enable asd-edge
    sudo systemctl restart asd-edge
    echo "The service is running. Its settings are in $config, and its log in: journalctl -u asd-edge"
fi
echo "Next: $HOME/.local/bin/asd-edge --camera 0 --add-class scooter"
