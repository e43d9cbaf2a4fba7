#!/usr/bin/env bash
# Borrows huge pages for ./dev.
#   lacking MIB MEMINFO   prints how many pages to add so that MIB are free
#   hold PAGES SETTING    adds them, prints how many it got, and takes them out at end of input
set -euo pipefail

lacking() {
    local wanted_kib=$(($1 * 1024)) key value
    local -A info
    while IFS=': ' read -r key value _; do
        info[$key]=$value
    done <"$2"
    local page_kib=${info[Hugepagesize]:-0} pages=0
    if ((page_kib > 0)); then
        pages=$(((wanted_kib + page_kib - 1) / page_kib))
        pages=$((pages - info[HugePages_Free] + info[HugePages_Rsvd]))
        # Huge pages are lost to every other use, so half of the available memory stays.
        local affordable=$((info[MemAvailable] / 2 / page_kib))
        pages=$((pages < 0 ? 0 : pages < affordable ? pages : affordable))
    fi
    echo "$pages"
}

hold() {
    local setting=$2 before added left
    trap '' HUP INT QUIT TERM PIPE
    before=$(<"$setting")
    echo $((before + $1)) >"$setting"
    added=$(($(<"$setting") - before))
    echo "$added" || true
    cat >/dev/null || true
    # Subtracts rather than writing `before` back, so that runs may overlap.
    left=$(($(<"$setting") - added))
    echo $((left < 0 ? 0 : left)) >"$setting"
}

case ${1:-} in
lacking | hold) "$@" ;;
*) echo "usage: $0 lacking MIB MEMINFO | hold PAGES SETTING" >&2 && exit 2 ;;
esac
