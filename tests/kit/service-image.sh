#!/bin/sh
# Prints the id of a small image that is shaped like the stock image of a database.
# Usage: service-image.sh [INSTRUCTION]...   Each is a line of a Dockerfile, such as 'EXPOSE 5000'.
#
# Its server listens on $PORT, and runs as a script whatever is posted to /cgi-bin/sh. That is the
# most that a client could ever make a real server do.
set -eu
umask 022

tag=cordon-test-service:$(echo "$@" | cat - "$0" | cksum | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root/bin" "$root/etc" "$root/var/log/store" "$root/run/store" "$root/www/cgi-bin"
cp "$(command -v busybox)" "$root/bin/"
for applet in $(busybox --list); do
    [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"
done
ln -s /run "$root/var/run"
printf 'root:x:0:0::/:/bin/sh\nstore:x:999:998::/data:/bin/sh\nguest:x:700:700::/:/bin/sh\n' >"$root/etc/passwd"

cat >"$root/www/cgi-bin/sh" <<'END'
#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n'
sh -c "$(head -c "$CONTENT_LENGTH")" 2>&1
END
cat >"$root/bin/enter" <<'END'
#!/bin/sh
set -e
echo $$ >/var/run/store/pid
echo "entered as $(id -un) in $PWD"
exec "$@"
END
cat >"$root/bin/serve" <<'END'
#!/bin/sh
exec httpd -f -v -p "$PORT" -h /www
END
chmod 755 "$root/www/cgi-bin/sh" "$root/bin/enter" "$root/bin/serve"
tar -C "$root" --owner=0 --group=0 -cf "$work/image.tar" .

mkdir -p "$work/own/data/old" "$work/own/spool"
echo seeded >"$work/own/data/old/row"
ln "$work/own/data/old/row" "$work/own/data/same"
ln -s old/row "$work/own/data/link"
chmod 700 "$work/own/data"
tar -C "$work/own" --owner=999 --group=998 --numeric-owner -rf "$work/image.tar" ./data ./spool

for instruction in "$@"; do
    shift
    set -- "$@" -c "$instruction"
done
docker import -c 'VOLUME /data' -c 'WORKDIR /spool' -c 'ENV PORT=5000' -c 'ENTRYPOINT ["enter"]' \
    -c 'CMD ["serve"]' "$@" - "$tag" <"$work/image.tar" >/dev/null
docker image inspect --format '{{.Id}}' "$tag"
