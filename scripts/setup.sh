# Shared by ./test and benches/run. It needs Rust, Python 3.11 or later, Node 22.12 or later (or micromamba) and, on Debian or Ubuntu, apt.

step() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }

# Each argument is COMMAND:PACKAGE or PATH:PACKAGE. The packages of those that are missing are installed.
need_packages() {
  local pair missing=() root=()
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || [[ $pair == /* && -e ${pair%%:*} ]] || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install these, by their Debian names, and run this again: ${missing[*]}" >&2
    return 1
  fi
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs PostgreSQL, and MinIO from conda-forge. Tests start their own, and find them on PATH.
need_stores() {
  local debian=(/usr/lib/postgresql/*/bin)
  PATH="$PATH:${debian[-1]}:$PWD/.tools/minio/bin"
  need_packages initdb:postgresql openssl:openssl curl:curl
  command -v minio >/dev/null || from_conda minio minio-server minio
}

# Several agent frameworks need Node 22, and `instrument` needs 22.12.
need_node() {
  PATH="$PWD/.tools/node/bin:$PATH"
  node -e 'process.exit(+!(parseInt(process.versions.node) >= 22 && process.features.require_module))' 2>/dev/null ||
    from_conda node nodejs=22 "Node 22.12 or later"
  hash -r
}

# Installs conda-forge's package $2 in .tools/$1. People know it as $3.
from_conda() {
  if ! command -v micromamba >/dev/null; then
    echo "Put $3 on PATH, or install micromamba to have it fetched, and run this again" >&2
    return 1
  fi
  micromamba create --yes --quiet --prefix "$PWD/.tools/$1" --channel conda-forge "$2" >/dev/null
}

# Makes and enters the virtual environment $1, and installs the other arguments in it.
use_venv() {
  [[ -e $1/bin/activate ]] || python3 -m venv "$1"
  source "$1/bin/activate"
  pip install --quiet uv
  uv pip install --quiet "${@:2}"
}

# After use_venv: installs the other arguments in $1, an environment of Python 3.12 or later that is not entered.
side_venv() {
  local python pyenv=${PYENV_ROOT:-$HOME/.pyenv}
  for python in "$1/bin/python" python3 python3.{12..19} "$pyenv"/versions/3.*/bin/python ""; do
    [[ $python ]] && "$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && break
  done
  if [[ -z $python ]] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/$1" --override-channels --channel conda-forge python=3.12
  elif [[ -z $python ]]; then
    echo "Install Python 3.12 or later, or micromamba, and run this again" >&2
    return 1
  elif [[ $python != "$1/bin/python" ]]; then
    uv venv --quiet --python "$("$python" -c 'import sys; print(sys.executable)')" "$1"
  fi
  uv pip install --quiet --python "$1/bin/python" "${@:2}"
}
