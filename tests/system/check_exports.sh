#!/bin/sh
# Usage: check_exports.sh LIBRARY HEADER_FOLDER
# The library exports just the headers' functions, each with a version, and needs only libc.
set -eu
export LC_ALL=C

declared=$(sed -nE 's/^[a-z].*[ *](tarena_[a-z0-9_]+)\(.*/\1/p' "$2"/*.h | sort)
exported=$(nm --dynamic --defined-only "$1" | awk '$2 != "A" { print $3 }')
versioned=$(echo "$exported" | sed -E 's/@@TARENA_.*//; t; s/$/ (no version)/' | sort)
if [ -z "$declared" ] || [ "$declared" != "$versioned" ]; then
    echo "declared but not exported, or the reverse:"
    printf '%s\n%s\n' "$declared" "$versioned" | sort | uniq -u
    exit 1
fi

# The loader, which gives thread-local storage, is part of libc. Sanitizers add their own libraries.
needed=$(readelf --dynamic "$1" | sed -nE 's/.*\(NEEDED\).*\[(.*)\]/\1/p' |
    grep -vE '^(ld-linux|lib(a|ub|t)san\.)')
if [ "$needed" != libc.so.6 ]; then
    echo "it needs more than libc: $needed"
    exit 1
fi
