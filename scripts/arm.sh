# Sourced by ./dev: the Arm build, cross-compiled in build-arm/ and run under qemu-user.

arm_root=${XDG_CACHE_HOME:-$HOME/.cache}/reprise-dev/arm64
arm_packages='libcmocka-dev libcurl4-openssl-dev libjpeg-dev libjson-c-dev libmicrohttpd-dev
libmpg123-dev libpcre2-dev libpng-dev libsndfile1-dev libssl-dev libutf8proc-dev libwebp-dev
libvorbis-dev libxxhash-dev libzstd-dev opencl-c-headers'

# apt with lists and archives of its own, so the system's packages and architectures stay as they are.
arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Retries=3 \
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1 \
        -o "Dir::State=$arm_root/apt" -o "Dir::State::status=$arm_root/apt/status" \
        -o "Dir::Cache=$arm_root/apt" "$@" </dev/null >&2
}

# Debian's arm64 libraries are only unpacked. None of their scripts runs.
unpack_arm_libraries() {
    [ "$(cat "$arm_root/packages" 2>/dev/null)" != "$arm_packages" ] || return 0
    has apt-get || return 1
    say "Unpacking arm64 libraries in $arm_root"
    rm -rf "$arm_root"
    mkdir -p "$arm_root/apt/lists/partial" "$arm_root/apt/archives/partial" "$arm_root/usr/lib"
    ln -s usr/lib "$arm_root/lib"
    : >"$arm_root/apt/status"
    # shellcheck disable=SC2086
    arm_apt update && arm_apt install -y --download-only --no-install-recommends $arm_packages ||
        return 1
    for archive in "$arm_root"/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$archive" |
            tar -x -C "$arm_root" --keep-directory-symlink --exclude=./usr/share/doc || return 1
    done
    find "$arm_root/usr/lib" -lname '/*' | while read -r link; do
        ln -sfn "$arm_root$(readlink "$link")" "$link"
    done
    rm -rf "$arm_root/apt"
    printf '%s\n' "$arm_packages" >"$arm_root/packages"
}

install_arm_tools() (
    install_missing <<'END'
gcc-aarch64-linux-gnu has aarch64-linux-gnu-gcc
libc6-dev-arm64-cross compiles aarch64-linux-gnu-gcc '#include <stdio.h>'
qemu-user has qemu-aarch64
END
)

skip_arm() { # REASON
    say "Skipped the Arm tests: $1"
    [ -z "${CI:-}" ] || exit 1
}

build_arm() (
    export PKG_CONFIG_SYSROOT_DIR="$arm_root" PKG_CONFIG_PATH=
    export PKG_CONFIG_LIBDIR="$arm_root/usr/lib/aarch64-linux-gnu/pkgconfig"
    targets='reprise manual test_bits'
    build build-arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
        -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc "-DCMAKE_SYSROOT=$arm_root" \
        -DREPRISE_TESTS=ON -DREPRISE_WERROR=ON -DREPRISE_LINE_EDITING=OFF -DREPRISE_VALKEY=OFF \
        -DREPRISE_EXTRA_FORMATS=OFF # FFmpeg's packages would take minutes to fetch
)

run_arm() {
    case $(uname -m) in
    aarch64 | arm64)
        say "This is an Arm machine, so the other tests cover NEON"
        return
        ;;
    esac
    if ! install_arm_tools; then
        skip_arm "the cross compiler and qemu-user cannot be installed"
    elif ! unpack_arm_libraries; then
        skip_arm "apt's sources do not give the arm64 libraries"
    else
        build_arm
        say "Testing build-arm/ under qemu"
        (cd "$root" && QEMU_LD_PREFIX=$arm_root REPRISE_BUILD=$root/build-arm \
            "$python" -m pytest -q -n "$jobs" tests/engine/under_qemu.py "$@")
    fi
}
