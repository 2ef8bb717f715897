CARGO ?= cargo

.PHONY: demo test bench check deps

# Builds Cordon, and opens its console on a sample repository. ARGS=--headless prints the flow instead.
demo:
	@scripts/deps cc git
	$(CARGO) run --locked -- demo $(ARGS)

# Most tests wait on containers, so more of them run at once than there are cores.
test: deps
	$(CARGO) test --locked -- --test-threads 6

bench: deps
	$(CARGO) bench --locked --bench compare

check:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings

deps:
	@scripts/deps cc git busybox tmux curl docker
