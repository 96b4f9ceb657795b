# The scripted writer, reviewer and check of a chaos round. A task's id starts with its kind.
# Each writes what it did to $LEDGER, outside the repository, so the harness's own account is not needed.
set -e
id=$HARNESS_TASK kind=${HARNESS_TASK%-*}

check() {
  set -- pair-*
  [ ! -e BAD ] && [ $# -le 1 ]
}

review() {
  if [ "$kind" = refused ]; then
    echo '{"status": "ok", "verdict": "request_changes", "findings": [{"message": "No."}]}'
    return
  fi
  [ "$kind" != meddled ] || echo meddled >> mine.txt
  echo approved "$id" work/"$id".* >> "$LEDGER"
  echo '{"status": "ok", "verdict": "approve"}'
}

migrate() {
  rm -f migrations/"$id"
  echo migrations/* > "$id.draft"
  mv "$id.draft" migrations/"$id"
}

write() {
  [ "$kind" != idle ] || return 0
  proof=work/$id.$HARNESS_ATTEMPT.$$
  echo "$proof" > "$proof"
  echo wrote "$proof" >> "$LEDGER"
  case $kind in
    clashing) echo "$id" > shared.txt ;;
    noting) grep -q "$id" CHANGELOG.md || echo "- $id" >> CHANGELOG.md ;;
    leasing | unseen) migrate ;;
    pairing) if grep -q 'together with'; then rm -f pair-"$id"; else : > pair-"$id"; fi ;;
    mending) if [ "$HARNESS_ATTEMPT" = 1 ]; then : > BAD; else rm -f BAD; fi ;;
    lingering) sleep 600 & ;;
    broken) : > BAD ;;
    crashing) exit 3 ;;
    marking) printf '%s\n' '<<<<<<< ours' a ======= b '>>>>>>> theirs' > "$id.txt" ;;
    usurping) : > BAD; echo 'checks = []' > harness.toml ;;
  esac
}

case ${1:-$HARNESS_ROLE} in
  check) check || exit 1; tree=$(git rev-parse 'HEAD^{tree}'); echo passed "$tree" >> "$LEDGER" ;;
  reviewer) review ;;
  implementer) write ;;
esac
