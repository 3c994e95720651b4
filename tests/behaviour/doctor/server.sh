#!/bin/sh
# A stdio server whose tools are in NAME.tools beside it, where NAME is its first argument. It notes how it was started.
own=${0%/*}/$1
{ echo "folder=$(pwd -P)"; printf 'argument=%s\n' "$@"; env; } >"$own.start"
[ -f "$own.first" ] && . "$own.first"
while read -r line; do
  printf '%s\n' "$line" >>"$own.requests"
  id=${line#*\"id\":}
  case $line in
    *'"method":"initialize"'*)
      result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"method":"tools/list"'*) result="{\"tools\":$(cat "$own.tools")}" ;;
    *'"method":"resources/read"'*) result='{"contents":[]}' ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$result"
done
