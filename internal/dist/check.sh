#!/usr/bin/env bash
# Builds this machine's archive, and uses it as someone who downloaded it would.
# Runs in the module's root; needs tar, curl, and sha256sum or shasum.
set -euo pipefail

fail() {
	echo "dist-check: $*" >&2
	exit 1
}

work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT

system=$(go env GOHOSTOS) arch=$(go env GOHOSTARCH)
# With -trimpath, nothing in the ordinary build cache could be used.
go run ./internal/dist -out "$work" -trimpath=false "$system/$arch"

cd "$work"
if command -v sha256sum >/dev/null; then sha256sum -c SHA256SUMS; else shasum -a 256 -c SHA256SUMS; fi
tar -xzf adaptived_*.tar.gz
read -r _ version _ < <(adaptived_*/adaptived version)
cd "adaptived_${version//[()]/}_${system}_$arch" || fail "the archive is not named for its version, $version"
if [[ $system == linux ]] && ldd ./adaptived 2>/dev/null | grep '=>'; then
	fail "the program is not static"
fi

: >log
env -i ./adaptived --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 2>log &
daemon=$!
for _ in {1..300}; do
	address=$(sed -n 's/.* listen=\([^ ]*\).*/\1/p' log)
	[[ -z $address ]] && kill -0 "$daemon" 2>/dev/null || break
	sleep 0.1
done
[[ -n $address ]] || fail "the daemon did not start: $(<log)"
answer=$(curl --silent --show-error --max-time 30 --noproxy '*' "http://$address/allow")
[[ $answer == '{"decision":"allow"}' ]] || fail "/allow answered $answer"
kill "$daemon"
wait "$daemon" || fail "the daemon did not stop cleanly: $(<log)"
echo "adaptived $version answered $answer"
