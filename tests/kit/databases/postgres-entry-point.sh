#!/bin/sh
# The entry point of the tests' PostgreSQL. It takes the same steps as the official image's.
# FIRST_START_SQL stands in for the files that the official image finds in its initdb directory.
set -eu

[ "$1" = postgres ] || exec "$@"

# A user who does not own these directories may still be able to write to them.
mkdir -p "$PGDATA"
chmod 700 "$PGDATA" || true
chmod 3775 /var/run/postgresql || true

if [ "$(id -u)" = 0 ]; then
    chown -R postgres "$PGDATA" /var/run/postgresql
    exec chroot --userspec=postgres:postgres --skip-chdir / "$0" "$@"
fi

[ ! -s "$PGDATA/PG_VERSION" ] || exec "$@"

if [ -z "${POSTGRES_PASSWORD:-}" ]; then
    echo "Error: there is no database yet, and its superuser needs a password." >&2
    echo "Set POSTGRES_PASSWORD to one that is not empty." >&2
    exit 1
fi
export PGUSER="${POSTGRES_USER:-postgres}"
database=${POSTGRES_DB:-$PGUSER}

(
    # initdb refuses to run as a user who has no name.
    if ! getent passwd "$(id -u)" >/dev/null; then
        NSS_WRAPPER_PASSWD=$(mktemp)
        NSS_WRAPPER_GROUP=$(mktemp)
        echo "postgres:x:$(id -u):$(id -g)::$PGDATA:/bin/sh" >"$NSS_WRAPPER_PASSWD"
        echo "postgres:x:$(id -g):" >"$NSS_WRAPPER_GROUP"
        export NSS_WRAPPER_PASSWD NSS_WRAPPER_GROUP LD_PRELOAD=libnss_wrapper.so
    fi
    printf '%s\n' "$POSTGRES_PASSWORD" | initdb --username="$PGUSER" --pwfile=/dev/fd/0
)
echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"

# The temporary server answers `pg_isready` on its Unix socket, but has no TCP port.
pg_ctl start --wait --options="-c listen_addresses=''"
[ "$database" = postgres ] || createdb "$database"
[ -z "${FIRST_START_SQL:-}" ] || psql --dbname="$database" --command="$FIRST_START_SQL"
pg_ctl stop --wait --mode=fast

echo "The first start is complete."
unset PGUSER
exec "$@"
