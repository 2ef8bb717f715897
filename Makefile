CARGO ?= cargo
GITEA = scripts/tool gitea 1.25.5

.PHONY: demo dist test test-install test-faults test-upgrade test-gitea fixture fuzz \
	test-secrets test-projects test-proof test-harnesses test-providers test-model test-runtimes bench \
	test-microvm test-cgroup2 test-kubernetes bench-kubernetes \
	screenshots check deps

# Builds Cordon, and opens its console on a sample repository. ARGS=--headless prints the flow
# instead.
demo:
	@scripts/deps cc git
	$(CARGO) run --locked -- demo $(ARGS)

# Writes a tarball and a .deb to target/dist.
dist:
	@scripts/deps cc git $$(command -v dpkg-deb >/dev/null && echo dpkg-shlibdeps)
	$(CARGO) build --locked --release
	@rm -rf target/dist
	@scripts/dist "$${CARGO_TARGET_DIR:-target}/release/cordon" target/dist

# Most tests wait on containers, so more of them run at once than there are cores.
test: deps
	$(CARGO) test --locked -- --test-threads 6

# Follows the manual from the .deb to a pull request, on a booted Debian with a real Gitea. It needs
# root.
test-install: deps dist
	@scripts/deps debootstrap systemd-nspawn
	gitea=$$($(GITEA)) && grpcurl=$$(scripts/tool grpcurl 1.9.3) && \
	CORDON_GITEA=$$gitea CORDON_GRPCURL=$$grpcurl \
	$(CARGO) test --locked --test end_to_end -- --ignored --nocapture --test-threads 1 install::

# Kills the daemon at least 500 times, among other faults. It needs root. SEED=N repeats a run's
# choices.
test-faults: deps
	CORDON_SEED=$${SEED:-$$(date +%s)} \
	$(CARGO) test --locked --test end_to_end -- --ignored --nocapture faults::

# Builds the last release from git, has it start a run, and has today's daemon adopt that run.
RELEASE = 5788075
test-upgrade: deps
	mkdir -p target/release-$(RELEASE)
	git archive $(RELEASE) | tar -x -C target/release-$(RELEASE)
	cd target/release-$(RELEASE) && $(CARGO) build --locked --target-dir target
	CORDON_RELEASED=$(CURDIR)/target/release-$(RELEASE)/target/debug/cordon \
	$(CARGO) test --locked --test end_to_end -- --ignored upgrade::

# Looks for false alarms of the secret check in Cordon's own dependencies and in 20 Python packages.
test-secrets:
	@scripts/deps cc pip3
	$(CARGO) vendor --locked --quiet target/corpus/crates >/dev/null
	pip3 install --quiet --upgrade --no-deps --no-compile --only-binary :all: \
	--target target/corpus/pypi --requirement tests/corpus.txt
	CORDON_CORPUS=$(CURDIR)/target/corpus \
	$(CARGO) test --locked --lib -- --ignored --nocapture secrets::corpus::

# Adds this version's state directory to tests/fixtures, which every later version must open.
fixture: deps
	$(CARGO) test --locked --test end_to_end -- --ignored write_this_releases_fixture

# Runs each fuzz target for SECONDS_EACH, JOBS at a time. ONLY=worker_result runs one.
# It needs cargo-fuzz.
fuzz:
	@scripts/deps cc c++
	scripts/fuzz "$${SECONDS_EACH:-600}" "$${JOBS:-2}" $(ONLY)

# Runs the main flows against a real Gitea server. CORDON_GITEA names another program, such as
# Forgejo.
test-gitea: deps
	program=$${CORDON_GITEA:-$$($(GITEA))} && \
	CORDON_GITEA=$$program $(CARGO) test --locked --test end_to_end -- --ignored gitea::

# Takes real Python, Rust and Maven projects through `setup`, a fix and `verify`, with the config
# that `init` suggests. It downloads them into target/projects, and needs root.
test-projects: deps
	@scripts/deps debootstrap python3 unshare flock
	$(CARGO) test --locked --test end_to_end -- --ignored projects::

# Takes honest fixes and cheats for three real packages through the daemon, and prints the verdicts.
# It downloads the packages into target/projects, and making their images needs root.
test-proof: deps
	@scripts/deps debootstrap python3 pip3 flock
	$(CARGO) test --locked --test end_to_end -- --ignored --nocapture --test-threads 1 proof_corpus::

# Downloads real coding agents, and drives each through a fix and a review. It needs npm's registry,
# and making the base image needs root.
test-harnesses: deps
	@scripts/deps pip3 npm debootstrap
	$(CARGO) test --locked --test end_to_end -- --ignored harnesses

# Compares the gateway's requests with those of the clouds' own Python libraries, on loopback.
test-providers: deps
	@scripts/deps pip3
	pip3 install --quiet --upgrade --target target/sdks anthropic==2.25.0 openai==3.77.0 \
	botocore==1.45.11 boto3==1.45.11 google-auth==2.63.7 cryptography==51.0.1 requests==2.34.2
	CORDON_SDKS=$(CURDIR)/target/sdks \
	$(CARGO) test --locked --test end_to_end -- --ignored providers::sdks::

# Downloads llama.cpp and a small model into target/model, and puts them behind the gateway.
test-model: deps
	@scripts/deps pip3
	server=$$(sh tests/kit/llama-server.sh "$(CURDIR)/target/model") && \
	model=$$(sh tests/kit/model.sh "$(CURDIR)/target/model") && \
	CORDON_LLAMA_SERVER=$$server CORDON_TEST_MODEL=$$model \
	$(CARGO) test --locked --test end_to_end -- --ignored real_model

# Runs the tests of sandboxes, services and the gateway on private engines: Docker with gVisor, and
# Podman. It needs root.
# The tests and the databases' images are built first, since those engines have no network.
END_TO_END = $(CARGO) test --locked --offline --test end_to_end -- --test-threads 3 --include-ignored
ON_EACH = sandbox:: restart:: runtimes::any:: gateway:: services:: databases:: \
	--skip harnesses:: --skip real_model:: --skip upgrade::
# Podman cannot import an image with a health check.
test-runtimes: deps
	@scripts/deps podman runsc runc dockerd newuidmap slirp4netns ip iptables
	$(CARGO) test --locked --test end_to_end --no-run
	sh tests/kit/databases/image.sh postgres
	sh tests/kit/private-engine.sh gvisor $(END_TO_END) $(ON_EACH) runtimes::gvisor::
	sh tests/kit/private-engine.sh podman $(END_TO_END) $(ON_EACH) bounds:: runtimes::podman:: \
	--skip the_images_health_check_decides
	sh tests/kit/private-engine.sh podman-rootless $(END_TO_END) runtimes::rootless::

# Boots real guests under emulation, one at a time. Run nothing heavy beside it. ONLY=hostile runs
# just that file's tests.
test-microvm: deps
	@scripts/deps qemu-system-x86_64 depmod mke2fs pip3
	rm -rf target/guests
	$(CARGO) test --locked --test end_to_end -- --ignored --test-threads 1 microvm::$(ONLY)

# Runs the tests of containers on cgroup v2, with Docker and with rootless Podman. The host for them
# is an emulated guest, so run nothing heavy beside it. It needs root.
ON_CGROUP2 = --test-threads 2 --include-ignored conformance::containers:: sandbox::the_probe_under_an \
	bounds::a_worker_that_fails runtimes::any::
test-cgroup2: deps
	@scripts/deps qemu-system-x86_64 debootstrap mke2fs
	program=$$($(CARGO) test --locked --test end_to_end --no-run 2>&1 | sed -n 's/.*Executable.*(\(.*\))/\1/p') && \
	sh tests/kit/cgroup2/run.sh docker $$program $(ON_CGROUP2) sandbox::the_probe && \
	sh tests/kit/cgroup2/run.sh podman-rootless $$program $(ON_CGROUP2)

# Starts a private cluster with one node, and runs steps on it. It needs root and cgroup v1. Run
# nothing heavy beside it. NODE=no-node starts only the control plane, and runs its tests.
NODE = node
ON_A_CLUSTER = $(CARGO) test --locked --offline --test end_to_end -- --ignored
test-kubernetes: deps
	@scripts/deps containerd runc nft ip unshare pgrep
	$(CARGO) test --locked --test end_to_end --no-run
ifeq ($(NODE),node)
	for image in postgres redis python; do sh tests/kit/databases/image.sh $$image || exit; done
	sh tests/kit/cluster/run.sh node $(ON_A_CLUSTER) --test-threads 3 kubernetes --skip alone::
	sh tests/kit/cluster/run.sh node $(ON_A_CLUSTER) --test-threads 1 kubernetes::alone::
else
	sh tests/kit/cluster/run.sh no-node $(ON_A_CLUSTER) kubernetes::control_plane::
endif

# Times a step against `kubectl run` on such a cluster, and then holds 500 steps on simulated nodes.
bench-kubernetes: deps
	@scripts/deps containerd runc nft ip unshare
	$(CARGO) bench --locked --bench compare --no-run
	sh tests/kit/cluster/run.sh node $(CARGO) bench --locked --offline --bench compare -- pod_step
	sh tests/kit/cluster/run.sh no-node $(CARGO) bench --locked --offline --bench compare -- pods_held

# ONLY=proxy runs just the benchmarks with that in their names. The one named services needs
# micromamba, to fetch Compose.
bench: deps
	@scripts/deps socat tinyproxy qemu-system-x86_64 depmod mke2fs
	$(CARGO) bench --locked --bench compare -- $(ONLY)

# Draws the README's pictures from the demo. It downloads Rich, which renders them, into
# target/screenshots.
screenshots:
	@scripts/deps cc git tmux docker pip3
	$(CARGO) build --locked
	pip3 install --quiet --upgrade --target target/screenshots rich==15.0.0
	PYTHONPATH=target/screenshots python3 scripts/screenshots.py target/debug/cordon assets/screenshots

# Checks format, lints, the structure of the code and the dependencies. It needs no container.
check:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) test --locked --test end_to_end layers::
	deny=$$(scripts/tool cargo-deny 0.19.0) && $$deny --locked check licenses sources bans
	machete=$$(scripts/tool cargo-machete 0.9.1) && $$machete

deps:
	@scripts/deps cc git busybox tmux curl openssl ssh-keygen faketime docker dpkg-shlibdeps \
	systemd-analyze flock /usr/share/keyrings/debian-archive-keyring.gpg
