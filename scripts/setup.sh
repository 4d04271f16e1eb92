# Sourced by ./dev: system packages, the tests' Python environment, and CMake builds.

jobs=$(getconf _NPROCESSORS_ONLN)
targets=all
python_home=${XDG_CACHE_HOME:-$HOME/.cache}/reprise-dev/python
router_home=$(dirname "$python_home")/router

say() {
    printf '== %s\n' "$*" >&2
}

has() {
    command -v "$1" >/dev/null 2>&1
}

has_library() {
    has pkg-config && pkg-config --exists "$1"
}

compiles() { # COMPILER 'SOURCE' [FLAGS...]
    has "$1" || return 1
    compiler=$1 text=$2
    shift 2
    printf '%s\nint main(void) { return 0; }\n' "$text" |
        "$compiler" -x c - -o /dev/null "$@" 2>/dev/null
}

# Reads lines of "PACKAGE TEST...", and installs the Debian packages whose test fails.
install_missing() {
    missing=
    while read -r package check; do
        eval "$check" </dev/null || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    if ! has apt-get; then
        say "Please install your system's equivalents of these Debian packages:$missing"
        exit 1
    fi
    say "Installing:$missing"
    sudo=
    [ "$(id -u)" -eq 0 ] || sudo=sudo
    $sudo apt-get update -q </dev/null >&2
    # shellcheck disable=SC2086
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -q --no-remove --no-install-recommends $missing </dev/null >&2
}

install_build_packages() {
    install_missing <<'END'
build-essential has make && compiles "${CC:-cc}" '#include <stdio.h>'
cmake has cmake
pkg-config has pkg-config
ca-certificates ! has apt-get || [ -s /etc/ssl/certs/ca-certificates.crt ]
libavformat-dev has_library libavformat
libcurl4-openssl-dev has_library libcurl
libedit-dev has_library libedit
libheif-dev has_library libheif
libhiredis-dev has_library hiredis
libjpeg-dev has_library libjpeg
libjson-c-dev has_library json-c
libmicrohttpd-dev has_library libmicrohttpd
libmpg123-dev has_library libmpg123
libogg-dev has_library ogg
libpcre2-dev has_library libpcre2-8
libpng-dev has_library libpng
libsndfile1-dev has_library sndfile
libssl-dev has_library libcrypto
libtiff-dev has_library libtiff-4
libutf8proc-dev has_library libutf8proc
libvorbis-dev has_library vorbisfile
libwebp-dev has_library libwebp
libxxhash-dev has_library libxxhash
libzstd-dev has_library libzstd
opencl-c-headers [ "$(uname)" = Darwin ] || compiles "${CC:-cc}" '#include <CL/cl.h>'
zlib1g-dev has_library zlib
END
}

install_packaging_tools() {
    install_missing <<'END'
dpkg-dev ! has dpkg || has dpkg-shlibdeps
END
}

create_environment() { # FOLDER
    install_missing <<'END'
python3-venv python3 -c 'import ensurepip' 2>/dev/null
END
    python3 -m venv --clear "$1"
}

# conda-forge's torch is for the CPU alone. PyPI's works too, but brings gigabytes of CUDA.
create_python() {
    if has micromamba; then
        micromamba create -q -y -p "$python_home" -c conda-forge python=3.12 pip pytorch-cpu >&2
    else
        create_environment "$python_home"
        "$python_home/bin/python" -m pip install -q torch >&2
    fi
}

install_python() {
    wanted=$root/tests/requirements.txt
    if ! cmp -s "$wanted" "$python_home/requirements.txt"; then
        say "Installing the tests' Python packages in $python_home"
        if ! "$python_home/bin/python" -c 'import torch' 2>/dev/null; then
            rm -rf "$python_home"
            create_python
        fi
        "$python_home/bin/python" -m pip install -q -r "$wanted" >&2
        cp "$wanted" "$python_home/requirements.txt"
    fi
    python=$python_home/bin/python
}

# The router has an environment of its own, so that `./dev replicas` needs no torch.
install_services() {
    install_missing <<'END'
redis-server has valkey-server || has redis-server
END
    wanted=sglang-router==0.3.2
    [ "$(cat "$router_home/requirements.txt" 2>/dev/null)" != "$wanted" ] || return 0
    say "Installing $wanted in $router_home"
    create_environment "$router_home"
    "$router_home/bin/python" -m pip install -q "$wanted" >&2
    echo "$wanted" >"$router_home/requirements.txt"
}

install_test_tools() {
    install_build_packages
    install_packaging_tools
    install_missing <<'END'
chromium-headless-shell has chromium-headless-shell || has chromium || ! grep -qs ^ID=debian /etc/os-release
clang has clang
clang-format has clang-format
clang-tidy has clang-tidy
curl has curl
espeak-ng has espeak-ng
ffmpeg has ffmpeg
fish has fish
git has git
groff-base has groff
libcmocka-dev has_library cmocka
libsimde-dev compiles "${CC:-cc}" '#include <simde/simde-common.h>'
lld has ld.lld
ninja-build has ninja
ocl-icd-libopencl1 /sbin/ldconfig -p 2>/dev/null | grep -qF libOpenCL.so.1
oclgrind has oclgrind
openssl has openssl
pocl-opencl-icd [ -e /etc/OpenCL/vendors/pocl.icd ]
zsh has zsh
END
    install_missing <<'END'
libclang-rt-dev compiles clang '' -fsanitize=address
END
    install_python
    install_services
    export CMAKE_GENERATOR=Ninja # for new build folders: make spends seconds on so many targets
}

# Makes $targets. The compilers' output is shown only if the build fails.
build() { # FOLDER [CMAKE FLAGS...]
    folder=$root/$1
    say "Building in $1/"
    shift
    mkdir -p "$folder"
    # shellcheck disable=SC2086
    if ! { cmake -S "$root" -B "$folder" "$@" &&
        cmake --build "$folder" -j "$jobs" --target $targets; } >"$folder/build.log" 2>&1; then
        grep -v 'Building C object\|Built target\|Linking C' "$folder/build.log" >&2
        exit 1
    fi
}
