#!/bin/bash
# Usage: lint_together.sh STAMP "SOURCES" CLANG_TIDY [ARGS]
# The sources are joined, and not included, because some checks look only at the main file.
set -eu
stamp=$1 joined=$1.cc
read -ra sources <<<"$2"
cat "${sources[@]}" >"$joined"
"$3" "$joined" "${@:4}" >"$stamp" 2>&1 && exit

# Each place in the joined file is shown as the place in its source.
awk -F: -v OFS=: -v stamp="$stamp" '
  FILENAME != stamp { place[NR] = FILENAME ":" FNR; next }
  $1 ~ /\.tidy\.cc$/ && $2 in place { start = length($1 $2) + 2; $0 = place[$2] substr($0, start) }
  { print }' "${sources[@]}" "$stamp"
exit 1
