# shellcheck shell=bash
# Gets what the scripts need. System packages come from apt; the rest goes in $tools.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/mycat-rs
export PATH=$PATH:/usr/sbin:$HOME/.cargo/bin

fail() {
    echo "$0: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

apt_install() {
    have apt-get || fail "install these with your package manager, then try again: $*"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
    if ((EUID != 0)); then
        have sudo || fail "as root, run: apt-get install $*"
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing $*" >&2
    "${apt[@]}" update >&2 || echo "Trying the package lists at hand" >&2
    "${apt[@]}" install -y --no-remove --no-install-recommends "$@" >&2
}

# need PROGRAM [PACKAGE...]: the package is named like the program unless given.
need() {
    local program=$1
    shift
    have "$program" || apt_install "${@:-$program}"
}

need_rust() {
    have cargo || fail "install Rust 1.95 or later with rustup, then try again"
    need cc gcc libc6-dev
}

# The -core packages hold the programs without a system-wide database service.
need_mariadb() {
    [[ -n ${MYCAT_MARIADBD:-} ]] && return
    need mariadbd mariadb-server-core mariadb-client-core
    need mariadb mariadb-client-core
}

# need_from_conda FOLDER PACKAGE...: a MySQL server, in that folder of $tools.
need_from_conda() {
    local folder=$tools/$1 conda
    shift
    [[ -x $folder/bin/mysqld ]] && return
    echo "Installing $* in $folder" >&2
    if conda=$(type -P micromamba || type -P mamba || type -P conda); then
        "$conda" create -y -q -p "$folder" -c conda-forge "$@" >&2
    else
        need_python_tools
        "$tools/venv/bin/python" scripts/from_conda.py "$folder" "$@"
    fi
}

need_mysql() {
    [[ -n ${MYCAT_MYSQLD:-} ]] || need_from_conda mysql-8.4 mysql-server=8.4 mysql-client=8.4
}

need_python_tools() {
    local wanted=scripts/requirements.txt installed=$tools/venv/requirements.txt
    cmp -s "$wanted" "$installed" && return
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
    python3 -m venv "$tools/venv"
    "$tools/venv/bin/pip" install -q --disable-pip-version-check -r "$wanted" >&2
    cp "$wanted" "$installed"
}

need_javascript_tools() {
    [[ -x $tools/node_modules/.bin/tsc && -x $tools/node_modules/.bin/oxlint ]] && return
    need npm
    npm install --silent --prefix "$tools" typescript@7.1.2 oxlint@1.100.0 >&2
}
