#!/bin/sh
# Runs inside the guest that run.sh boots. It starts one engine, and runs the tests on that engine.
set -eu

# shellcheck disable=SC1091
. /mnt/settings
mkdir -p "$project"
mount --bind /mnt "$project"
cd "$project"
export CORDON_TEST_EMULATED=1
echo "Linux $(uname -r), with $(stat -fc %T /sys/fs/cgroup)"

case $engine in
docker)
    systemctl start docker
    docker info --format 'Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}}, {{.CgroupDriver}}'
    # shellcheck disable=SC2086
    ./test-program $arguments
    ;;
podman-rootless)
    run=/run/user/$(id -u tester)
    systemctl start dbus systemd-logind systemd-user-sessions
    loginctl enable-linger tester
    systemctl start "user@$(id -u tester)" || journalctl --no-pager --lines 20
    as_tester() {
        setpriv --reuid tester --regid tester --init-groups --reset-env env CORDON_TEST_EMULATED=1 \
            XDG_RUNTIME_DIR="$run" \
            DOCKER_HOST="unix://$run/podman/podman.sock" CORDON_TEST_ENGINE=podman-rootless "$@"
    }
    as_tester systemctl --user start podman.socket
    as_tester podman info --format 'Podman {{.Version.Version}}, cgroup {{.Host.CgroupsVersion}}'
    # shellcheck disable=SC2086
    as_tester ./test-program $arguments
    ;;
esac
echo "the tests passed"
