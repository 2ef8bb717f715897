# This follows the Containerfile for a project that chooses its Rust toolchain. A sandbox's root is
# read-only, so rustup could not install that toolchain during a run.
ARG RUSTUP_DIST_SERVER
COPY rust-toolchain ca.pem /tmp/cordon/
RUN cd /tmp/cordon && { [ ! -s ca.pem ] || export SSL_CERT_FILE=$PWD/ca.pem; } \
    && RUSTUP_AUTO_INSTALL=1 cargo --version && cd / && rm -r /tmp/cordon
