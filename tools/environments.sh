# shellcheck shell=bash
# Installs the locked conda environments of tools/locks/ in the user's cache folder.

CACHE=${TWINRUN_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/twinrun-dev}
MICROMAMBA_URL=${TWINRUN_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64}
MICROMAMBA_SHA256=${TWINRUN_MICROMAMBA_SHA256:-366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3}
# Without this, a failure inside $(...) would go unnoticed.
shopt -s inherit_errexit

say() { echo "dev: $*" >&2; }

die() {
  say "$*"
  exit 2
}

short_hash() { sha256sum | cut -c1-12; }

# Prints the path of a conda client, downloading micromamba if there is none.
conda_client() {
  local name own=$CACHE/micromamba
  for name in micromamba mamba conda "$own"; do
    type -P "$name" && return
  done
  say "downloading micromamba"
  mkdir -p "$CACHE"
  curl --fail --location --silent --show-error --output "$own.part" "$MICROMAMBA_URL" ||
    die "could not download micromamba. Put micromamba, mamba or conda on PATH and try again."
  [[ $(sha256sum <"$own.part") == "$MICROMAMBA_SHA256  -" ]] ||
    die "the micromamba download has the wrong checksum. Put micromamba, mamba or conda on PATH."
  chmod +x "$own.part"
  mv "$own.part" "$own"
  echo "$own"
}

# Prints the prefix of the named environment, installing it first if need be. The marker file is
# written last, so an interrupted installation starts afresh.
environment() {
  local lock=tools/locks/$1.yml prefix client
  [[ $(uname -sm) == "Linux x86_64" ]] || die "twinrun builds on Linux x86_64 only."
  prefix=$CACHE/envs/$1-$(short_hash <"$lock")
  mkdir -p "$CACHE/envs"
  (
    flock 9
    [[ ! -e $prefix/.complete ]] || exit 0
    client=$(conda_client)
    say "installing the $1 environment in $prefix (once)"
    rm -rf "$prefix"
    # The CUDA build of torch also loads where there is no driver.
    # The wheel takes licence texts from the package cache, so that is kept with the environments.
    CONDA_PKGS_DIRS=$CACHE/packages CONDA_OVERRIDE_CUDA=12.9 "$client" env create --yes --prefix "$prefix" --file "$lock" >&2 ||
      die "could not install the $1 environment. Check the network and the disk, and try again."
    touch "$prefix/.complete"
  ) 9>"$prefix.lock"
  echo "$prefix"
}

# Prints the folder of the packages from PyPI in tools/locks/NAME.txt, installing them if need be.
# They are for the Python of NAME.yml, if there is one, or else of the environment that is named next.
packages() {
  local lock=tools/locks/$1.txt folder python=${2:-cpu}
  [[ ! -e tools/locks/$1.yml ]] || python=$1
  folder=$CACHE/envs/$1-$(short_hash <"$lock")
  if [[ ! -e $folder/.complete ]]; then
    say "installing the $1 in $folder (once)"
    rm -rf "$folder"
    # These ask for OpGuard's build for the CPU.
    OPGUARD_TRACING_BUILD=0 OPGUARD_CALLSITE_TRACER=0 "$(environment "$python")/bin/python" -m pip \
      install --quiet --no-deps --target "$folder" --requirement "$lock" >&2
    # It would load OpGuard into every process.
    rm -f "$folder/usercustomize.py"
    touch "$folder/.complete"
  fi
  echo "$folder"
}
