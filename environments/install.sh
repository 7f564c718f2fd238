# shellcheck shell=bash
# Installs environment files into a prefix. Sourced by ./dev, which sets `root` and `env`.
# shellcheck disable=SC2154

micromamba_version=2.9.0-0

# Prints the path of micromamba, mamba or conda, fetching the first if there is none.
find_package_manager() {
  local fetched=$root/.cache/micromamba platform
  command -v micromamba || command -v mamba || command -v conda || {
    if [[ ! -x $fetched ]]; then
      case $(uname -sm) in
        "Linux x86_64") platform=linux-64 ;;
        "Linux aarch64") platform=linux-aarch64 ;;
        "Darwin x86_64") platform=osx-64 ;;
        "Darwin arm64") platform=osx-arm64 ;;
        *) fail "conda-forge has no packages for $(uname -sm); docs/development.md shows plain CMake" ;;
      esac
      log "Fetching micromamba"
      mkdir -p "$root/.cache"
      curl --fail --location --progress-bar --output "$fetched.part" \
        "https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_version/micromamba-$platform" ||
        fail "cannot fetch micromamba; install it, mamba or conda, and try again"
      chmod +x "$fetched.part"
      mv "$fetched.part" "$fetched"
    fi
    echo "$fetched"
  }
}

# Copies each package's licence notices out of the package cache, for `cmake --install`.
collect_licenses() {
  local record package source
  for record in "$env"/conda-meta/*.json; do
    package=$(basename "${record%-*-*}")
    source=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)".*/\1/p' "$record")/info/licenses
    [[ -d $source ]] || continue
    mkdir -p "$env/share/licenses/$package"
    cp -Rf "$source/." "$env/share/licenses/$package"
  done
}

# install_files FILE...: does nothing if none has changed since it was installed.
install_files() {
  local stamps=$env/.installed file changed=()
  for file in "$@"; do
    cmp -s "$file" "$stamps/${file##*/}" || changed+=("$file")
  done
  ((${#changed[@]})) || return 0

  local manager action=create packages wheels
  manager=$(find_package_manager)
  [[ -d $env/conda-meta ]] && action=install
  # The three managers read these files differently, but take the same command line.
  IFS=$'\n' read -rd '' -a packages < <(sed -n '/pip:$/d; s/^  - //p' "$@" | sort -u) || true
  IFS=$'\n' read -rd '' -a wheels < <(sed -n 's/^      - //p' "${changed[@]}" | sort -u) || true

  log "Installing ${changed[*]#"$root/"} into ${env#"$root/"}"
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$HOME/.local/share/mamba} \
    "$manager" "$action" --yes --prefix "$env" --override-channels --channel conda-forge \
    "${packages[@]}"
  collect_licenses
  if ((${#wheels[@]})); then
    "$env/bin/python" -m pip install --root-user-action=ignore "${wheels[@]}"
  fi
  mkdir -p "$stamps"
  cp "${changed[@]}" "$stamps"
}
