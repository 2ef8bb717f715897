#!/bin/sh
check() {
    expected=$1
    shift
    found=$(sh till.sh "$@")
    [ "$found" = "$expected" ] || { echo "FAIL till.sh $*: expected $expected, found $found"; exit 1; }
    echo "ok   till.sh $*"
}
check 1000 0 250 750
check 900 10 250 750
