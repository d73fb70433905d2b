#!/bin/bash
# Builds the product from a fresh clone of the last commit, and uses it in every way that it can be
# installed. The builds are unoptimised, to be quick.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"' ERR

source=$HEAPD_SOURCE_DIR
commit=$(git -C "$source" rev-parse HEAD) || exit 77
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$source/tests/install/outside" .
export CMAKE_GENERATOR=Ninja PATH=/usr/bin:/bin PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig

# build SOURCE FOLDER "TARGET..." [CMAKE OPTION...]
build() {
    cmake -S "$1" -B "$2" -DCMAKE_BUILD_TYPE=None "${@:4}"
    # shellcheck disable=SC2086 # a list
    cmake --build "$2" --target $3
}

# does_the_job PREFIX PROGRAM
does_the_job() {
    [[ $(LD_LIBRARY_PATH=$1/lib "$1/bin/heapctl" run -- "$2") == "handed over, then quota" ]]
}

a_fresh_clone_builds_installs_and_packages_without_the_tests_dependencies() {
    git clone --quiet "file://$source" clone
    build clone clone/build package -DBUILD_TESTING=OFF -DCMAKE_INSTALL_LIBDIR=lib
    if grep -iE '^(check_|unicorn|sqlite|arm_|python|boost)' clone/build/CMakeCache.txt; then false; fi
    cmake --install clone/build --prefix "$scratch/prefix"
    mv clone/build/heapd_*.deb heapd.deb
    rm -rf clone
    ls prefix/{bin/{heapd,heapctl},include/heapd.h,lib/libheapd.{a,so,so.0},share/heapd/heapd.proto}
}

# shellcheck disable=SC2046 # lists of flags
pkg_config_serves_c11_and_cpp_and_a_static_link() {
    local strict=(-Wall -Wextra -Wconversion -pedantic -Werror)
    cc -std=c11 "${strict[@]}" outside/job.c -o c $(pkg-config --cflags --libs heapd)
    c++ -std=c++11 "${strict[@]}" -x c++ outside/job.c -o cpp $(pkg-config --cflags --libs heapd)
    cc -static outside/job.c -o static $(pkg-config --static --cflags --libs heapd)
    for program in c cpp static; do
        does_the_job prefix "./$program"
    done
}

find_package_serves_both_libraries() {
    build outside found all -DCMAKE_PREFIX_PATH="$scratch/prefix"
    does_the_job prefix found/job
    does_the_job prefix found/job_static
}

fetch_content_serves_both_libraries() {
    build outside fetched "job job_static" -DHEAPD_URL="file://$source" -DHEAPD_COMMIT="$commit"
    does_the_job prefix fetched/job
    does_the_job prefix fetched/job_static
}

the_package_is_whole_and_does_the_job() {
    rm -r prefix
    dpkg-deb --raw-extract heapd.deb package
    grep -x /etc/heapd/heapd.conf package/DEBIAN/conffiles
    grep '^Depends:.*libuv1' package/DEBIAN/control
    ls package/usr/share/{man/man{1/heapctl.1,5/heapd.conf.5,8/heapd.8}.gz,bash-completion/*/heapctl}
    ls package/usr/lib/{systemd/{system,user}/heapd.{socket,service},sysusers.d/heapd.conf}
    package/usr/bin/heapd --check-config --config package/etc/heapd/heapd.conf
    does_the_job package/usr ./c
    LD_LIBRARY_PATH=package/usr/lib PYTHONPATH=package/usr/lib/python3/dist-packages \
        python3 -c 'from heapd import *'
}

the_sandbox_scores_1_0_or_lower() {
    systemd-analyze security --offline=true --threshold=10 --no-pager \
        package/usr/lib/systemd/system/heapd.service | tail -n 1
}

for rule in \
    a_fresh_clone_builds_installs_and_packages_without_the_tests_dependencies \
    pkg_config_serves_c11_and_cpp_and_a_static_link \
    find_package_serves_both_libraries \
    fetch_content_serves_both_libraries \
    the_package_is_whole_and_does_the_job \
    the_sandbox_scores_1_0_or_lower; do
    echo "== ${rule//_/ } (at $SECONDS s)"
    "$rule"
done
