#!/bin/sh
# Checks this unzipped bundle with stock tools: sh check.sh [HEAD]
# HEAD is the hash of an entry, from the paper or a witness, that the ledger must hold.
set -eu
export LC_ALL=C
cd "$(dirname "$0")"
work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT
fail() { echo "FAILED: $1" >&2; exit 5; }
sha() { if command -v sha256sum > /dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }
trust() { sed -E 's/.*"public_key":"([^"]*)".*/lab \1/' "$1" > "$work/key"; }
signed() { ssh-keygen -Y verify -f "$work/key" -I lab -n "prereg-lab-$1" -s "$2.sig" < "$2" > /dev/null 2>&1; }
[ -n "$(command -v ssh-keygen)" ] || { echo "This needs ssh-keygen, from OpenSSH 8.4 or later." >&2; exit 1; }
wanted=$(printf %s "${1-}" | tr A-F a-f)
[ $# -eq 0 ] || [ ${#wanted} -ge 12 ] || { echo "Give 12 to 64 of the head's hex digits." >&2; exit 2; }

# 1. Each entry is signed by the key in force, and holds its number and the hash of the one before.
seq=0 prev=null
trust ledger/0000/00/00000000.json || fail "entry 0 is missing"
while entry=$(printf 'ledger/%04d/%02d/%08d.json' $((seq / 10000)) $((seq / 100 % 100)) $seq); [ -f "$entry" ]; do
  signed entry "$entry" || fail "entry $seq does not match its signature"
  # Keys are sorted, so these fields end the file and no text in a body can imitate them.
  kind=$(sed -n "s/.*,\"kind\":\"\([a-z_]*\)\",\"prev\":$prev,\"seq\":$seq,\"time\":\"[^\"]*\"}\$/\1/p" "$entry")
  case $kind in
    '') fail "entry $seq breaks the chain" ;;
    key_rotated) trust "$entry" ;;
    # A large data file is stored only as the pieces that its listing names.
    registered) sed -E 's/"files":\{[^}]*\},"first_row":[0-9]+,"folder":false,("hidden":\[("([^"\\]|\\.)*",?)*\],)?"kind":"data",("listing":")/\4/g' "$entry" |
      grep -Eo '"files":\{[^}]*\},"(first_row|folder)"|"rows":\{"count":[^}]*|"listing":"[^"]*"' || true ;;
    run_started) grep -o '"environment":"[^"]*"' "$entry" ;;
    *_finished | run_ended | witnessed) grep -Eo '"(sha256|log|proof|certificate)":"[^"]*"|"files":\{[^}]*' "$entry" || true ;;
  esac >> "$work/named"
  head=$(sha < "$entry" | cut -c 1-64)
  case $head in "$wanted"*) wanted= ;; esac
  seq=$((seq + 1)) prev="\"$head\""
done
grep -q "^ \"head\": $prev," bundle.json || fail "entry $seq is missing, or the ledger does not end where bundle.json says"
[ -z "$wanted" ] || fail "the ledger does not hold the head $wanted"

# 2. The lab signed the sums of all the other files.
if grep -q '^ "signed": false,' bundle.json && [ ! -e SHA256SUMS.sig ]; then
  echo "UNSIGNED: made without the lab's key. Only the entries, and the files that they name, are the lab's word."
else
  signed bundle SHA256SUMS || fail "SHA256SUMS is not as the lab signed it"
fi
sha -c SHA256SUMS > "$work/sums" 2>&1 || fail "$(grep -v ': OK$' "$work/sums" | head -n 1)"

# 3. Each file that an entry or a listing names is here under its own hash, or is declared as left out.
for listing in $(sed -n 's/^"listing":"\([0-9a-f]*\)"$/\1/p' "$work/named" | sort -u); do
  [ ! -f "files/$listing" ] || grep -Eo '[0-9a-f]{64}"[],]' "files/$listing" | sed 's/^/:"/' >> "$work/named"
done
sed -n 's|^\([0-9a-f]*\)  files/\1$|\1|p' SHA256SUMS > "$work/have"
sed -n 's/^  "\([0-9a-f]\{64\}\)": {$/\1/p' bundle.json | tee "$work/out" >> "$work/have"
sort -o "$work/have" "$work/have"
lost=$(grep -Eo ':"[0-9a-f]{64}"' "$work/named" | tr -d ':"' | sort -u | comm -23 - "$work/have" | head -n 1)
[ -z "$lost" ] || fail "files/$lost is missing or altered"

echo "OK: $seq entries, $(grep -c . "$work/out") files declared as left out, head $head"
