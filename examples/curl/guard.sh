#!/bin/sh
# Runs a command if adaptived allows it, and reports how it ended.
#
#     guard.sh /report user-42 ./make-report --full
#
# Exits with the command's status, 75 for a refusal, or 64 for a bad parameter.

url=${LIMITER_URL:-http://127.0.0.1:7070}
resource=$1 key=$2
shift 2

# The time limit must be above the policy's longest max_wait.
post() { curl --silent --noproxy '*' --max-time 3 "$@"; }

answer=$(post "$url/allow" --write-out ' %{http_code}' \
	--data-urlencode "resource=$resource" --data-urlencode "key=$key" --data lease=true)
case ${answer##* } in
200) ;;
429) echo "refused: ${answer% *}" >&2; exit 75 ;;
4??) echo "bad call: ${answer% *}" >&2; exit 64 ;;
*) echo "adaptived is down" >&2; exec "$@" ;; # to fail closed, exit 75 instead
esac

lease=${answer#*\"lease\":\"}
outcome=ignored
trap 'post "$url/done" --data "lease=${lease%%\"*}&outcome=$outcome" >/dev/null || :' EXIT
trap 'exit 130' INT TERM

"$@"
status=$?
case $status in
0) outcome=success ;;
75) ;; # a refusal inside the command must not open this breaker
*) outcome=failure ;;
esac
exit $status
