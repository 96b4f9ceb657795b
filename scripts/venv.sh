# Sourced by the other scripts: `ensure_venv FOLDER EXTRAS` installs the project, editable, into a virtual
# environment at the repository's root, unless it is there already. It prints only to stderr.

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)

fail() {
    printf 'error: %s\n%s\n' "$1" "$2" >&2
    exit 2
}

find_python() {
    for python in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    fail "Python 3.11 or newer was not found." "Install it, or name it: PYTHON=/path/to/python3 $0"
}

ensure_venv() {
    venv=$root/$1
    command -v git >/dev/null || fail "git was not found." "Install git 2.38 or newer."
    # A virtual environment holds full paths, so one that has moved is made anew too.
    wanted="$venv [$2] $(cksum <"$root/pyproject.toml")"
    if [ -x "$venv/bin/python" ] && [ "$(cat "$venv/installed" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    find_python
    echo "Installing into $1. Later runs skip this." >&2
    "$python" -m venv --clear "$venv" >&2 ||
        fail "$python could not make a virtual environment." "On Debian and Ubuntu, install python3-venv."
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
        --editable ".${2:+[$2]}" >&2) ||
        fail "pip could not install the project." "Mend what it reports above, and run $0 again."
    printf '%s\n' "$wanted" >"$venv/installed"
}
