#!/usr/bin/env bash
# Installs, from Debian, the programs that some tests need and conda-forge lacks. It prints a folder
# to put on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tools/environments.sh
source tools/environments.sh

PACKAGES=(bubblewrap chromium chromium-driver cmake fish fonts-dejavu-core iproute2 make munge patch
  poppler-utils slurm-client slurmctld slurmd systemd zsh)
UNPACKED=$CACHE/prometheus

apt() {
  local root=()
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes "$@" >&2
}

if ! dpkg --status "${PACKAGES[@]}" >/dev/null 2>&1 || [[ ! -x $UNPACKED/usr/bin/promtool ]]; then
  apt update
  apt install --no-install-recommends "${PACKAGES[@]}"
  # Only unpacked, since its package would start it on every address.
  rm -rf "$UNPACKED"
  mkdir -p "$UNPACKED"
  (cd "$UNPACKED" && apt-get download prometheus >&2 && dpkg --extract ./*.deb .)
fi
echo "$UNPACKED/usr/bin"
