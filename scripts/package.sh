#!/bin/sh
# Makes a tarball and, where there is dpkg, a .deb of a finished build, and prints their paths.
#
#     scripts/package.sh BUILD_FOLDER OUTPUT_FOLDER
set -eu
[ $# -eq 2 ] || {
    echo "usage: $0 BUILD_FOLDER OUTPUT_FOLDER" >&2
    exit 2
}

packaging=$(cd "$(dirname "$0")/../packaging" && pwd)
build=$(cd "$1" && pwd)
output=$(mkdir -p "$2" && cd "$2" && pwd)
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
scratch=$(mktemp -d)

# Each `cmake --install` rewrites this list. One that is there tells how to remove an installation,
# and may be root's, so it is set aside and not copied.
manifest=$build/install_manifest.txt
clean_up() {
    rm -rf "$scratch" "$manifest"
    [ ! -e "$manifest.kept" ] || mv -f "$manifest.kept" "$manifest"
}
[ ! -e "$manifest" ] || [ -e "$manifest.kept" ] || mv -f "$manifest" "$manifest.kept"
trap clean_up EXIT
trap 'exit 1' HUP INT TERM
cd "$scratch"
umask 022

stage() { # FOLDER PREFIX
    DESTDIR=$scratch/$1 cmake --install "$build" --prefix "$2" --strip >/dev/null
    find "$1$2" -name libreprise.a -exec strip -S {} +
}

make_tarball() {
    name=reprise-$version-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
    stage plain /usr/local
    mv plain/usr/local "$name"
    tar --owner=0 --group=0 --numeric-owner -czf "$output/$name.tar.gz" "$name"
    echo "$output/$name.tar.gz"
}

# Where Debian's places and names differ from CMake's.
arrange_for_debian() { # ROOT
    mv "$1/usr/share/zsh/site-functions" "$1/usr/share/zsh/vendor-completions"
    ln "$1/usr/share/doc/reprise/LICENSE" "$1/usr/share/doc/reprise/copyright"
    ln -sf copyright "$1/usr/share/doc/reprise/LICENSE"
    gzip -9n "$1/usr/share/man/man1/reprise.1"
    install -D -m 644 "$packaging/reprise.default" "$1/etc/default/reprise"
}

# dpkg-shlibdeps wants to be in a source package.
needed_libraries() { # ROOT
    echo 'Source: reprise' >debian/control
    find "$1/usr" -type f \( -name 'libreprise.so.*' -o -path '*/bin/reprise' \) \
        -exec dpkg-shlibdeps -O --warnings=0 {} + >needed
    sed -n 's/^shlibs:Depends=//p' needed
}

# The packages of the libraries that the program loads when it first needs them.
loaded_libraries() {
    for library in $(sed -n 's/^EXTRA_FORMATS_LIBRARIES:INTERNAL=//p' "$build/CMakeCache.txt" |
        tr ';' ' '); do
        dpkg -S "$(readlink -f "$("${CC:-cc}" "-print-file-name=lib$library.so")")" | cut -d: -f1
    done | paste -sd, | sed 's/,/, /g'
}

make_deb() {
    tree=debian/reprise
    stage "$tree" /usr
    arrange_for_debian "$tree"
    size=$(du -sk --apparent-size "$tree" | cut -f1)
    mkdir "$tree/DEBIAN"
    (cd "$tree" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
    (cd "$packaging/debian" &&
        install -m 644 conffiles triggers "$scratch/$tree/DEBIAN" &&
        install -m 755 postinst prerm postrm "$scratch/$tree/DEBIAN")
    echo "libreprise 0 reprise (>= $version)" >"$tree/DEBIAN/shlibs"

    architecture=$(dpkg --print-architecture)
    libraries=$(needed_libraries "$tree")
    loaded=$(loaded_libraries)
    cat - "$packaging/debian/control" >"$tree/DEBIAN/control" <<END
Package: reprise
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The reprise authors}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $size
Depends: ca-certificates, $libraries${loaded:+
Recommends: $loaded}
END
    deb=$output/reprise_${version}_$architecture.deb
    dpkg-deb --root-owner-group --build "$tree" "$deb" >/dev/null
    echo "$deb"
}

# The Dockerfile takes whatever .deb is there.
rm -f "$output"/reprise_*.deb "$output"/reprise-*.tar.gz
make_tarball
if command -v dpkg-deb >/dev/null; then
    make_deb
else
    echo "This system has no dpkg, so there is no .deb" >&2
fi
