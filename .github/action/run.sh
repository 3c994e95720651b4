#!/usr/bin/env bash
# Runs `mcplint $INPUT_ARGS`, and hands its reports to the runner.
set -euo pipefail

refuse() {
  echo "::error title=mcplint::$1"
  echo "exit-code=2" >>"$GITHUB_OUTPUT"
  exit 2
}

folder=$(mktemp -d "$RUNNER_TEMP/mcplint-XXXXXX")

# xargs honours quotes as a shell does, but expands and runs nothing.
xargs printf '%s\0' <<<"$INPUT_ARGS" >"$folder/words" || refuse "a quote in args is still open; close it on the same line"
words=()
while IFS= read -r -d '' word; do words+=("$word"); done <"$folder/words"
reports=(--report "json=$folder/report.json" --report "github=$folder/log" --report "markdown=$GITHUB_STEP_SUMMARY")
case ${words[0]:-} in
lint | run | proxy | doctor | call | probe | replay | exam) words=("${words[0]}" "${reports[@]}" "${words[@]:1}") ;;
# These print changes, and have no findings to report.
lock | diff) ;;
*) refuse "args must begin with lint, run, proxy, doctor, call, probe, replay, exam, lock or diff; use a run step for anything else" ;;
esac

code=0
mcplint "${words[@]}" || code=$?

echo "exit-code=$code" >>"$GITHUB_OUTPUT"
if [ -f "$folder/report.json" ]; then
  echo "report=$folder/report.json" >>"$GITHUB_OUTPUT"
  # The summary that follows the annotations has been printed already.
  sed -n '/^::/p' "$folder/log"
fi
exit "$code"
