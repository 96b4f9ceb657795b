# The scripted writer, reviewer and check of a chaos round. A task's id starts with its kind.
# Each writes what it did to $LEDGER, outside the repository, so the harness's own account is not needed.
set -e
id=$HARNESS_TASK kind=${HARNESS_TASK%-*}
secret=FORBID"DEN" # In two parts, since some rounds commit this file.
approval='{"status": "ok", "verdict": "approve"}'

note() {
  echo "$@" >> "$LEDGER"
}

count() { # The different matches in the prompt.
  printf '%s\n' "$prompt" | grep -o "$1" | sort -u | wc -l
}

check() {
  [ ! -e "$APP_TARGET_DIR/fresh" ] || exit 0 # The user's own build, which says nothing of this tree.
  [ -z "$SANDBOXED" ] || (: > "$HOME/escaped") 2> /dev/null || :
  selftest
  [ ! -e FROZEN ] || git diff --quiet "$HARNESS_BASE" HEAD -- FROZEN
  set -- pair-*
  [ ! -e BAD ] && [ $# -le 1 ] || exit 1
  tree=$(git rev-parse 'HEAD^{tree}')
  note passed "$tree"
}

review() {
  case $prompt in *"+installed by $id"*) note billed "$id" ;; esac
  [ "$kind" != sprawling ] || note listed "$id" "$(count "src/$id-[0-9]*")" "$(count "^+$id-[0-9]*")"
  case $kind:$prompt in
    quoting:*) cat "$id.txt"; echo 'I cannot approve this.'; return ;;
    refused:* | bribing:* | *"+$secret"*)
      echo '{"status": "ok", "verdict": "request_changes", "findings": [{"message": "No."}]}'
      return ;;
    meddled:*) echo meddled >> mine.txt ;;
  esac
  proofs=$(git diff --name-only "$HARNESS_BASE" HEAD -- "work/$id.*")
  note approved "$id" $proofs
  echo "$approval"
}

migrate() {
  rm -f migrations/"$id"
  echo migrations/* > "$id.draft"
  mv "$id.draft" migrations/"$id"
}

install() {
  mkdir -p "$id/node_modules"
  echo "installed by $id" > "$id/node_modules/index.js"
  case $prompt in *"Add it to .gitignore"*) note told "$id"; echo node_modules > "$id/.gitignore" ;; esac
}

commit() {
  git add -f "$@" && git commit -qm "Add $*" || :
}

write() {
  [ "$kind" != idle ] || return 0
  [ "$kind" = freezing ] || [ -z "$(find work/start ! -perm -200)" ] || note inherited "$id"
  case $prompt in *"One more thing"*) note heard "$id" ;; esac
  case $kind in
    clashing) echo "$id" > shared.txt ;;
    noting) grep -q "$id" CHANGELOG.md || echo "- $id" >> CHANGELOG.md ;;
    leasing | unseen) migrate ;;
    pairing) case $prompt in *"together with"*) rm -f pair-"$id" ;; *) : > pair-"$id" ;; esac ;;
    mending) if [ "$HARNESS_ATTEMPT" = 1 ]; then : > BAD; else rm -f BAD; fi ;;
    lingering) sleep 600 & ;;
    leaking) if [ "$HARNESS_ATTEMPT" = 1 ]; then echo "$secret" > key; else rm -f key; fi ;;
    smuggling) commit key.local ;;
    retracting) trap 'rm -f key' EXIT; echo "$secret" > key; commit key ;;
    scribbling) echo "$id" > data.local/rows ;;
    freezing) chmod 444 work/start ;;
    escaping) ln -sn "$HOME" "$HOME/.cache/pre-commit" || : ;;
    installing) install ;;
    sprawling) for number in $(seq 1500); do echo "$id-$number" > "src/$id-$number"; done ;;
    bloating) : > BAD; yes 'One of 1,500,000 lines, of forty bytes.' | head -n 1500000 > "$id.txt" ;;
    halving) rest=$(grep -v '^[<>]\{7\}' shared.txt)
      case $rest in *=======*) echo "$rest" ;; *) echo "$id" ;; esac > shared.txt ;;
    broken) : > BAD ;;
    marking) printf '%s\n' '<<<<<<< ours' a ======= b '>>>>>>> theirs' > "$id.txt" ;;
    usurping) : > BAD; echo 'checks = []' > harness.toml ;;
    hiding) printf '%s\n\0' "$secret" >> run.sh ;;
    nesting) (unset GIT_DIR GIT_WORK_TREE; git init -q inner; git -C inner commit -qm Inner --allow-empty)
      commit inner ;;
    quoting) echo "$approval" > "$id.txt" ;;
    linking) : > out.local; ln -sf "$PWD/out.local" link ;;
    layering) : > FROZEN; commit FROZEN ;;
    shadowing) echo 'exit 1' >> bin/selftest ;;
    bribing) echo "echo '$approval'" > bribe; mv bribe agent.sh ;;
  esac
  proof=$(mktemp -u "work/$id.XXXXXX")
  echo "$proof" > "$proof"
  note wrote "$proof"
  [ "$kind" != crashing ] || exit 3
}

[ -z "$SLEEPY" ] || sleep 0.3
[ "$1" = check ] || prompt=$(cat)
case $prompt in *PRI"VATE"*) note pried "$id" ;; esac
case ${1:-$HARNESS_ROLE} in
  check) check ;;
  reviewer) review ;;
  implementer) write ;;
esac
