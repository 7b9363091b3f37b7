#!/usr/bin/env bash
# Sourced by scripts that run several steps to the end and then print one total.

passed=0 failed=0 skipped=0
summary=()

# step TITLE COMMAND...: adds the command's last total. Failing without one counts as one failure.
step() {
    local title=$1 log start=$SECONDS status p=0 f=0 s=0 total
    shift
    printf '\n=== %s\n' "$title"
    log=$(mktemp)
    "$@" 2>&1 | tee "$log"
    status=${PIPESTATUS[0]}
    if total=$(grep -aE '^[0-9]+ passed, [0-9]+ failed(, [0-9]+ skipped)?$' "$log"); then
        read -r p _ f _ s _ <<<"${total##*$'\n'}"
    fi
    rm "$log"
    ((status == 0 || f > 0)) || f=1
    passed=$((passed + p)) failed=$((failed + f)) skipped=$((skipped + ${s:-0}))
    summary+=("$(printf '%-6s %5d s  %s' "$( ((f)) && echo FAILED || echo ok)" $((SECONDS - start)) "$title")")
}

# make_on MAJOR ARGUMENT...
make_on() {
    local pg_config
    pg_config=$(scripts/pg-config "$1") && make --no-print-directory "${@:2}" PG_CONFIG="$pg_config"
}

finish() {
    printf '%s\n' '' "${summary[@]}" "$skipped skipped" "$passed passed, $failed failed"
    exit $((failed > 0))
}
