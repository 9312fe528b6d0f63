#!/bin/bash
# Usage: installed.sh SOURCE BUILD LIBDIR
# Installs into a scratch prefix, and builds the manual's example in each way that it describes.
set -euo pipefail
source=$1 build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

DESTDIR=$scratch cmake --install "$build" --prefix /prefix >/dev/null
lib=$scratch/prefix/$3
export PKG_CONFIG_PATH=$lib/pkgconfig

echo "Each library exports what the header declares, and nothing else"
cc -E -P prefix/include/varve.h | grep -v '^typedef' | grep -oE '\bvarve_[a-z_]+\(' | tr -d '(' |
    sort -u >declared
grep -qx varve_open declared
nm --dynamic --defined-only "$lib/libvarve.so" | awk '{print $3}' | sort | diff declared -
nm --extern-only --defined-only "$lib/libvarve.a" | awk 'NF == 3 {print $3}' | sort | diff declared -

awk '/^```/ {inside = $0 == "```c"; next} inside' "$source/docs/reference/library.md" >example.c
strict=(-Wall -Wextra -Wpedantic -Werror)
read -ra shared_flags < <(pkg-config --cflags --libs varve)
read -ra static_flags < <(pkg-config --static --cflags --libs varve)
cc -std=c11 "${strict[@]}" -o shared example.c "${shared_flags[@]}"
cc -static -o static example.c "${static_flags[@]}"

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(example C)
find_package(varve 0.1 REQUIRED)
add_executable(shared example.c)
target_link_libraries(shared varve::varve)
find_package(varve REQUIRED COMPONENTS static)
add_executable(static example.c)
target_link_libraries(static varve::varve_static)
END
cmake -S . -B found -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build found

runs=0
for program in shared static found/shared found/static; do
    echo "$program counts on from the last"
    needs=$(readelf --dynamic "$program" | grep -c libvarve || true)
    [[ $program == *shared && $needs == 1 || $program == *static && $needs == 0 ]]
    runs=$((runs + 1))
    LD_LIBRARY_PATH=$lib "./$program" store >output
    grep -x "run $runs" output
    grep "^  $runs at " output
done

echo "C++ can include the header, and link"
cat >example.cc <<'END'
#include <varve.h>
int main() {
    varve_policy policy;
    varve_error err;
    return varve_policy_parse("all:1h", &policy, &err);
}
END
c++ -std=c++11 "${strict[@]}" -o from_c++ example.cc "${shared_flags[@]}"
LD_LIBRARY_PATH=$lib ./from_c++
