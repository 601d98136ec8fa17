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
