# shellcheck shell=bash
# Sourced by the scripts beside it. Each of those installs one tool, once, and prints its path.
set -euo pipefail

# install_once NAME FUNCTION: runs FUNCTION in an empty folder, unless it has succeeded there.
# Sets $folder. Tests run in parallel, so a lock guards the folder.
install_once() {
    folder=${XDG_CACHE_HOME:-$HOME/.cache}/gaswise-tools/$1
    mkdir -p "$(dirname "$folder")"
    (
        flock 9
        if [ ! -e "$folder/.installed" ]; then
            rm -rf "$folder"
            mkdir "$folder"
            cd "$folder"
            "$2" >&2
            touch .installed
        fi
    ) 9>"$folder.lock"
}

# npm_install PACKAGE...: into the current folder, running none of the packages' scripts.
npm_install() {
    npm install --prefix . --ignore-scripts --no-audit --no-fund --loglevel=error "$@"
}

# system_tool NAME: prints a program's path. If it is not on the PATH, Debian's package of that name
# is installed first.
system_tool() {
    if ! command -v "$1" >/dev/null; then
        { apt_get update && apt_get install --no-install-recommends "$1"; } >&2 || {
            echo "The tests need $1 on the PATH. On Debian: sudo apt-get install $1" >&2
            return 1
        }
    fi
    command -v "$1"
}

# apt_get ARGUMENT...: as root, one at a time. It fails rather than ask for a password.
apt_get() {
    local tools=${XDG_CACHE_HOME:-$HOME/.cache}/gaswise-tools
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@")
    [ "$(id -u)" = 0 ] || command=(sudo --non-interactive "${command[@]}")
    mkdir -p "$tools"
    flock "$tools/apt.lock" "${command[@]}"
}
