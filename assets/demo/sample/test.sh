#!/bin/sh
status=0
cases=

record() {
    echo "$1 $2"
    cases="$cases<testcase name='$2'>$3</testcase>"
}

# Usage: check NAME EXPECTED DISCOUNT_PERCENT PRICE...
check() {
    name=$1
    expected=$2
    shift 2
    found=$(sh till.sh "$@")
    if [ "$found" = "$expected" ]; then
        record "ok  " "$name"
    else
        record FAIL "$name" "<failure/>"
        status=1
    fi
}

skip() {
    record skip "$1" "<skipped/>"
}

check two_prices 1000 0 250 750
check refund 750 0 1000 -250

echo "<testsuite>$cases</testsuite>" >"${CORDON_TEST_REPORT:-/dev/null}"
exit $status
