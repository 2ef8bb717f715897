# A preset's install script follows this.
set -eu
if [ -s /tmp/cordon/ca.pem ]; then
    export PIP_CERT=/tmp/cordon/ca.pem NODE_EXTRA_CA_CERTS=/tmp/cordon/ca.pem
fi

# Unpacks a package from PyPI, and runs none of its code.
wheel() {
    if command -v pip3 >/dev/null; then
        :
    elif command -v apt-get >/dev/null; then
        apt-get update -qq && apt-get install -qqy --no-install-recommends python3-pip
    elif command -v dnf >/dev/null; then
        dnf install -qy python3-pip
    else
        echo "The image has no pip3, and neither apt-get nor dnf to install it with."
        exit 1
    fi
    pip3 install --quiet --no-deps --only-binary :all: --target . "$1"
    mkdir -p bin
}

mkdir -p /opt/cordon/bin
cd /opt/cordon
