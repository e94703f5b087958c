# shellcheck shell=bash
# Source this in the repository's root. It installs what the tests need and points the environment at it.
# Debian packages come from apt-get, and everything else goes into .tools/.

has() { command -v "$1" >/dev/null; }

install_debian_packages() {
  local missing=() as_root=()
  has g++ || missing+=(g++)
  has clang-19 && has ld.lld-19 && has llvm-objdump-19 || missing+=(clang-19 lld-19 llvm-19)
  # gfx950 needs a later one.
  has clang-22 && has ld.lld-22 && has llvm-objdump-22 || missing+=(clang-22 lld-22 llvm-22)
  has z3 || missing+=(z3)
  has chromedriver || missing+=(chromium chromium-driver)
  has firefox || missing+=(firefox-esr)
  has npm || missing+=(npm)
  python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv ca-certificates)
  has cargo || has curl || missing+=(curl ca-certificates)
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing[@]}"
}

install_rust() {
  has cargo && return 0
  export RUSTUP_HOME="$PWD/.tools/rustup" CARGO_HOME="$PWD/.tools/cargo" PATH="$PWD/.tools/cargo/bin:$PATH"
  has cargo && return 0
  curl --fail --silent --show-error --location https://sh.rustup.rs |
    sh -s -- -y --no-modify-path --profile minimal --component clippy,rustfmt \
      --default-toolchain "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
}

# Makes the environment .tools/$1 with the packages that the file $2 lists.
install_venv() {
  # The copy of the list marks an installation that finished.
  cmp --silent "$2" ".tools/$1/requirements.txt" && return 0
  python3 -m venv --clear ".tools/$1"
  ".tools/$1/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$2"
  cp "$2" ".tools/$1/requirements.txt"
}

install_nvcc() {
  install_venv cuda scripts/requirements.txt
  local nvcc=("$PWD"/.tools/cuda/lib/python3*/site-packages/nvidia/*/bin/nvcc)
  export CUDA_HOME="${nvcc[0]%/bin/nvcc}"
}

# Makes .tools/$1 with the conda-forge packages that the file $2 lists.
install_conda() {
  local prefix="$PWD/.tools/$1"
  cmp --silent "$2" "$prefix/packages.txt" && return 0
  rm -rf "$prefix"
  if has micromamba; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge --no-deps --file "$2"
  else
    .tools/cuda/bin/python -m pip install --quiet --disable-pip-version-check py-rattler==0.28.0
    .tools/cuda/bin/python scripts/install_conda_packages.py "$2" "$prefix"
  fi
  cp "$2" "$prefix/packages.txt"
}

install_rocm() {
  install_conda rocm scripts/rocm-packages.txt
  export ROCM_PATH="$PWD/.tools/rocm"
}

# Firefox's driver, and the accessibility checker.
install_browser_tools() {
  local axe_version=4.14.1
  install_conda browser scripts/browser-packages.txt
  export PATH="$PATH:$PWD/.tools/browser/bin" AXE_SCRIPT="$PWD/.tools/axe-$axe_version/node_modules/axe-core/axe.min.js"
  [[ -f $AXE_SCRIPT ]] ||
    npm install --silent --no-save --ignore-scripts --prefix ".tools/axe-$axe_version" "axe-core@$axe_version"
}

install_debian_packages
install_rust
install_nvcc
install_rocm
install_browser_tools
