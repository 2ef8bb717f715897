#!/bin/sh
# Usage: till.sh DISCOUNT_PERCENT PRICE...
discount=$1
shift
total=0
for price in "$@"; do
    total=$((total + price))
done
echo "$total"
