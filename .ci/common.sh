# Shared by the scripts in this folder, each of which runs on a fresh Debian machine.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The tests start hundreds of interpreters, and each would compile the source again.
unset PYTHONDONTWRITEBYTECODE

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# need COMMAND:PACKAGE... installs the Debian package of each command that is missing.
need() {
    local each missing=()
    for each; do
        command -v "${each%:*}" >/dev/null || missing+=("${each#*:}")
    done
    if ((${#missing[@]})); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
    fi
}

# Moves to a copy of the checkout's files, so that no build leaves anything in the checkout.
enter_copy() {
    need git:git
    mkdir "$scratch/source"
    git ls-files -z --cached --others --exclude-standard |
        tar --create --null --files-from - --ignore-failed-read | tar --extract -C "$scratch/source"
    cd "$scratch/source"
}

# After the install: leaves only the tests in the copy, so that they import the installed package.
remove_source() {
    rm -rf ./*.py broker protocol storage build ./*.egg-info
}

# get_python VERSION [OPTIONS...] puts conda-forge's Python in $scratch/python.
get_python() {
    # Under --quiet, micromamba would fail without saying why.
    micromamba create --yes --prefix "$scratch/python" -c conda-forge "python=$1" "${@:2}" \
        >"$scratch/conda.log" 2>&1 || { cat "$scratch/conda.log"; exit 1; }
}

# uv can choose the lowest versions, and wheels for another system.
uv() {
    if [ ! -e "$scratch/uv" ]; then
        python3 -m pip install --quiet --root-user-action ignore --target "$scratch/uv" uv
    fi
    "$scratch/uv/bin/uv" --quiet "$@"
}

build_requirements() {
    python3 -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")'
}

# test_installed PYTHON [PYTEST_ARGUMENTS...] tests a compiled install: by default, the short form.
test_installed() {
    local python=$1
    shift
    remove_source
    "$python" -c 'import klamm.protocol.walk as w; assert w.__file__.endswith(".so"), "not compiled"'
    if (($# == 0)); then
        # Those that lean most on a library, or on Python itself.
        set -- tests/test_first_steps.py tests/protocol/test_compression.py tests/storage/disk \
            tests/broker/{formats,console/test_in_process.py,cli/test_commands.py} \
            tests/broker/security/test_{tokens,throwaway}.py tests/broker/testing/test_plugin.py
    fi
    "$python" -m pytest -q -n 2 "$@"
}
