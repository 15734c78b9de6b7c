#!/bin/sh
# Turn a backup into a data folder for Redis, in which Nod is frozen. See docs/backup.md.
set -eu

fail() {
  echo "restore: $*" >&2
  exit 1
}

[ $# -eq 3 ] || [ $# -eq 4 ] || fail "usage: restore.sh BACKUP FOLDER YOUR_SLACK_MEMBER_ID [DATABASE]"
backup=$1 folder=$2 person=$3 database=${4:-0}
[ -s "$backup" ] || fail "$backup is missing or empty."
printf '%s\n' "$person" | grep -Eqx '[UW][A-Z0-9]+' || fail "$person is not a Slack member id, such as U012AB3CD."
server=$(command -v redis-server || command -v valkey-server) || fail "install redis-server or valkey-server."
client=$(command -v redis-cli || command -v valkey-cli) || fail "install redis-cli or valkey-cli."
for data in "$folder"/appendonly* "$folder"/*.rdb; do
  [ ! -e "$data" ] || fail "$folder holds Redis data. Stop that Redis and move its files aside."
done

umask 077
unset REDISCLI_AUTH
mkdir -p "$folder"
# With appendonly on, Redis ignores a dump.rdb. A snapshot is a valid start of an append-only file.
cat "$backup" >"$folder/appendonly.aof"
cd "$folder"
"$server" --port 0 --unixsocket restore.sock --appendonly yes --save "" --loglevel warning >restore.log 2>&1 &
pid=$!
# A restore that fails must leave nothing that Nod could start on, unfrozen.
trap 'kill -9 "$pid" 2>/dev/null || :; wait; rm -rf appendonly* restore.sock' EXIT
trap 'exit 1' HUP INT TERM

ask() { "$client" -s restore.sock -n "$database" "$@" 2>/dev/null; }
until [ "$(ask PING)" = PONG ]; do
  kill -0 "$pid" 2>/dev/null || fail "Redis cannot load $backup. The reason is in $folder/restore.log."
  sleep 0.1
done
[ "$(ask EXISTS nod:format)" = 1 ] || fail "$backup holds no data of Nod's in database $database."
[ "$(ask MSET nod:freeze "$person" nod:restoring "")" = OK ] || fail "cannot write to $folder."
kill "$pid"
wait "$pid"
trap - EXIT
rm restore.log
echo "Restored to $folder. Nod is frozen until an approver says /nod unfreeze."
echo "Start Redis, and run 'nod restore --in-place'. Nod will not start before that."
