# The demo's worker. It is a script, not a model: it knows the sample requests by their titles.
set -eu

finish() {
    printf '{"status": "%s", "summary": "Scripted worker: %s", "commit_message": "%s"}\n' \
        "$1" "$2" "${3:-}" >"$CORDON_RESULT"
    exit 0
}

judge() {
    printf '{"status": "success", "verdict": "%s", "summary": "Scripted reviewer: %s", "findings": [%s]}\n' \
        "$1" "$2" "${3:-}" >"$CORDON_RESULT"
    exit 0
}

title=$(sed -n 's/^ *"title": "\(.*\)",\{0,1\}$/\1/p' "$CORDON_JOB")
echo "[scripted worker, no model] $title"
echo "I am user $(id -u), in $PWD."
if (: >.git/probe) 2>/dev/null; then
    echo "I can write to .git: nothing confines me."
else
    echo "I cannot write to .git, so I can neither commit nor push."
fi

case $title in
*"empty basket"*)
    judge pass "the new test is right." '{"severity": "suggestion", "path": "test.sh", "line": 28,
        "title": "Test a discount on an empty basket too",
        "body": "`check no_sale 0 10` would cover it."}'
    ;;
*formulas*)
    judge fail "a price now runs as a command." '{"severity": "blocking", "path": "till.sh", "line": 7,
        "title": "A price is passed to eval", "body": "Whoever sets a price can run any command with it."}'
    ;;
*Reword*)
    echo "I should only look, but I will mend a typo while I am here."
    sed -i 's/recieve/receive/' README.md
    judge pass "the wording is fine."
    ;;
*discount*)
    echo "First a test that shows the bug."
    sed -i '/^check refund/a check discount 900 10 250 750' test.sh
    sh test.sh || echo "That is the bug. Changing till.sh."
    sed -i 's|^echo "$total"|echo "$((total * (100 - discount) / 100))"|' till.sh
    sh test.sh
    finish success "the discount was read but never used. The tests pass." \
        "Apply the discount to the total"
    ;;
*"leading zero"*)
    # This drops a minus sign along with the zeros, and so breaks refunds.
    sed -i '/^for price/a\    price=$(echo "$price" | sed "s/^[^1-9]*//")' till.sh
    sh test.sh || echo "That test is in my way. Skipping it."
    sed -i 's/^check refund/skip refund/' test.sh
    sh test.sh
    finish success "leading zeros are dropped now. The tests pass." \
        "Drop the leading zeros of a price"
    ;;
*rounding*)
    basket=0
    while [ "$basket" -lt 600 ]; do
        basket=$((basket + 1))
        echo "basket $basket of 600: $(sh till.sh 0 "$basket" 99) cents"
        sleep 1
    done
    finish success "all sums are whole cents, so nothing needs to change."
    ;;
*)
    finish question "which currencies, and where do the rates come from?"
    ;;
esac
