# `make help` lists the targets. docs/development.md explains them.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

# The operators that a target is about: `make deploy OPERATOR=webapp`.
OPERATOR ?= webapp podset chronosdb
# Only the tests whose name holds this text: `make test-kind T=upgrade`.
T ?=
# Tests mostly wait, so more of them run at once than there are cores.
THREADS ?= 4

# Where `make push` sends images, and where `make deploy` finds them.
export REGISTRY ?= ghcr.io/novacraft
export TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PLATFORMS ?= linux/amd64,linux/arm64
# More flags for the operator under `make run`, and for Helm under `make deploy` and `make bundle`.
ARGS ?=

operators := $(addsuffix -operator,$(OPERATOR:-operator=))
one-operator = $(if $(word 2,$(operators)),$(error Name one operator, as in: make $@ OPERATOR=webapp))
scripts := e2e/scripts
cargo-test = $(scripts)/cargo-test '$(T)' --workspace

export NOVACRAFT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/novacraft
export NOVACRAFT_STARTED := $(shell date +%s)
export PATH := $(NOVACRAFT_CACHE)/bin:$(PATH)

# Binaries are static, so that they start in an empty image and in etcd's. Naming the target keeps
# that flag away from build scripts and macros, which cannot be static.
ifeq ($(shell uname),Linux)
export CARGO_BUILD_TARGET := $(shell uname -m)-unknown-linux-gnu
export CARGO_TARGET_$(shell uname -m | tr a-z A-Z)_UNKNOWN_LINUX_GNU_RUSTFLAGS := -C target-feature=+crt-static
# Cargo ignores a target's flags when either of these is set, even to nothing.
ifneq ($(origin RUSTFLAGS),undefined)
override RUSTFLAGS += -C target-feature=+crt-static
export RUSTFLAGS
endif
ifneq ($(origin CARGO_ENCODED_RUSTFLAGS),undefined)
override CARGO_ENCODED_RUSTFLAGS := $(CARGO_ENCODED_RUSTFLAGS)$(if $(CARGO_ENCODED_RUSTFLAGS),$(shell printf '\037'))-Ctarget-feature=+crt-static
export CARGO_ENCODED_RUSTFLAGS
endif
endif

built := $(or $(CARGO_TARGET_DIR),target)/$(CARGO_BUILD_TARGET)/debug

.PHONY: $(shell sed -n 's/^\([a-z-]*\):.*\#\#.*/\1/p' Makefile)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-20s %s\n", $$1, $$2}' Makefile

# Cargo commands name the whole workspace, so that features unify and dependencies compile once.
build: ## Build the operators (debug)
	@$(scripts)/install-tools build
	cargo build --workspace $(if $(word 3,$(operators)),--bins,$(addprefix --bin ,$(operators)))

generate: ## Regenerate CRDs, manifests, bundles, alerts, dashboards and reference pages
	@$(scripts)/install-tools build clients
	cargo build --workspace --bins
	$(built)/generate

demo: export NOVACRAFT_DEMO := 1
demo: build cluster ## Install the operators on kind, and prove their samples
	@$(built)/demo

lint: ## Check formatting, and run the linters
	@$(scripts)/install-tools build lint
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	shellcheck --external-sources .ci/run $$(find $(scripts) -type f ! -name '*.yaml')
	luacheck --quiet deploy/argocd
	cppcheck --quiet --enable=warning,style,portability --error-exitcode=1 operator-core/src/*.c
	actionlint
	helm lint --strict --quiet charts/*-operator

test: export TESTS_OPTIONAL := 1
test: test-unit test-control-plane test-fields test-writes test-kind ## Run the tests, but for test-upgrade and the long forms

test-unit: ## Run the tests that need no cluster
	@$(scripts)/install-tools build
	$(cargo-test) --exclude e2e

fuzz: ## Feed every parser damaged input, for FUZZ_SECONDS each
	@$(scripts)/install-tools build
	FUZZ_SEED=$${FUZZ_SEED:-$(NOVACRAFT_STARTED)} FUZZ_SECONDS=$${FUZZ_SECONDS:-10} \
	  TESTS_WITHIN=fuzz:: $(cargo-test) --exclude e2e --lib --no-fail-fast

# A failed test explains itself; a backtrace through the runtime would bury that.
demo test-control-plane test-fields test-writes test-kind test-upgrade: export RUST_BACKTRACE := 0

test-control-plane: build ## Test the binaries against a real control plane on loopback
	@$(scripts)/install-tools control-plane
	cargo build --workspace $(addprefix --example ,flagset-operator deploy-webapp scale-podset wait-until-ready)
	$(cargo-test) --test control_plane --bin chaos -- --test-threads $(THREADS)

test-fields: build ## Change a sample of the fields, or FIELD, to good and bad values
	@$(scripts)/install-tools control-plane
	$(cargo-test) --test every_field -- --nocapture

test-writes: build ## Kill the operators after their writes, lose the answers, and let watches lag; or WRITES_CASE
	@$(scripts)/install-tools control-plane
	$(cargo-test) --test every_write -- --nocapture

test-all-fields: cluster ## The long form of test-fields, with running members too
	FIELDS_CASES=all $(MAKE) test-fields T="--include-ignored --test-threads 1"

test-all-writes: cluster ## The long form of test-writes, with running members too
	WRITES_CASES=all $(MAKE) test-writes

test-kind: build $(if $(E2E_KUBECONFIG),,cluster) ## Test the charts on kind, or on the cluster of E2E_KUBECONFIG
	@$(scripts)/install-tools clients etcd-clients
	$(cargo-test) --test kind -- --test-threads $(THREADS)

test-all-kind: ## The long form of test-kind, which also deletes Jobs and pods in every phase of a backup and a restore
	$(MAKE) test-kind T="--include-ignored $(T)"

# Each of these tests replaces the cluster's CRDs, so they run one at a time.
test-upgrade: build cluster ## Upgrade from the first release to the checkout on kind, and roll back
	@$(scripts)/build-release 34720af webapp-operator podset-operator chronosdb-operator
	$(cargo-test) --test upgrade -- --test-threads 1

bench: ## Measure release builds beside their peers; `make bench ARGS=--help` lists the options
	@$(scripts)/install-tools build control-plane
	cargo build --workspace --release --bin webapp-operator --bin podset-operator --bin bench
	E2E_PROFILE=release $(dir $(built))release/bench $(ARGS)

bench-databases: cluster ## Measure a release build of chronosdb-operator on kind
	@$(scripts)/install-tools build
	cargo build --workspace --release --bin chronosdb-operator --bin bench
	E2E_PROFILE=release $(dir $(built))release/bench --suites databases --output target/databases $(ARGS)

bench-first-start: export E2E_PROFILE := release
bench-first-start: cluster ## Measure how soon a new database is Ready on kind, beside the first release
	@$(scripts)/install-tools build
	@$(scripts)/build-release 34720af chronosdb-operator
	cargo build --workspace --release --bin chronosdb-operator --bin bench
	$(dir $(built))release/bench --suites first-start --output target/first-start $(ARGS)

bench-fleet: ## Measure a release build of chronosdb-operator with 1,000 databases, without pods
	@$(scripts)/install-tools build control-plane
	cargo build --workspace --release --bin chronosdb-operator --bin bench
	ulimit -n 16384 && E2E_PROFILE=release $(dir $(built))release/bench --suites fleet --output target/fleet $(ARGS)

bench-users: cluster ## Measure 500 users of one database on kind
	@$(scripts)/install-tools build
	cargo build --workspace --release --bin chronosdb-operator --bin bench
	E2E_PROFILE=release $(dir $(built))release/bench --suites users --output target/users $(ARGS)

bench-take-over: cluster ## Measure the take-over of an etcd of 100 MB on kind
	@$(scripts)/install-tools build
	cargo build --workspace --release --bin chronosdb-operator --bin bench
	E2E_PROFILE=release $(dir $(built))release/bench --suites take-over --output target/take-over $(ARGS)

chaos: build $(if $(filter -h --help --check%,$(ARGS)),,cluster) ## Write to a database on kind under random faults; `make chaos ARGS=--help` lists the options
	@RUST_BACKTRACE=0 $(built)/chaos $(ARGS)

bench-backup: ## Measure backup, restore, replay and the archiver; `make bench-backup ARGS=--help` lists the parts
	@$(scripts)/install-tools build control-plane
	cargo build --workspace --release --bin chronosdb-operator --example backup-bench
	E2E_PROFILE=release $(dir $(built))release/examples/backup-bench $(ARGS)

kind-deploy: build cluster ## Run the operators as they are now on kind, watching NAMESPACE
	@for operator in $(operators); do $(scripts)/kind-deploy $(built)/$$operator $(or $(NAMESPACE),default); done

cluster: ## Start the kind cluster, or reuse it; its kubeconfig is target/kubeconfig
	@$(scripts)/cluster up

down: ## Delete the kind cluster
	@$(scripts)/cluster down

package: ## Write release binaries, image archives and packaged charts to target/package
	@$(scripts)/install-tools build clients
	cargo build --workspace --exclude e2e --exclude deploy-generator --bins --release --locked
	$(scripts)/package $(dir $(built))release target/package

push: ## Build the images from deploy/Dockerfile, and push them to REGISTRY
	for operator in $(operators); do $(scripts)/push $$operator $(REGISTRY)/$$operator:$(TAG) "$(PLATFORMS)"; done

bundle: ## Write OLM bundles for the images in REGISTRY to target/olm; ARGS are flags for Helm
	@$(scripts)/install-tools build clients
	cargo build --workspace --bins
	for operator in $(operators); do \
	  $(built)/generate --bundle $$operator -- --set-string image.repository=$(REGISTRY)/$$operator,image.tag=$(TAG) $(ARGS); \
	done

# The targets from here on act on kubectl's current context, as kubebuilder's do.

install: build ## Install the CRDs into the current context
	@$(scripts)/install-tools clients
	for operator in $(operators); do $(built)/$$operator crd; done | kubectl apply --server-side -f -

uninstall: ## Delete one OPERATOR's CRDs from the current context, and with them all their resources
	$(one-operator)
	kubectl delete --ignore-not-found -f deploy/$(operators)/crds.yaml

run: build ## Run one OPERATOR from the checkout against the current context
	$(one-operator)
	OPERATOR_AGENT_IMAGE=$${OPERATOR_AGENT_IMAGE:-$(REGISTRY)/$(operators):$(TAG)} $(built)/$(operators) $(ARGS)

deploy: ## Install the charts into the current context, with the images in REGISTRY
	@$(scripts)/install-tools clients
	for operator in $(operators); do \
	  helm upgrade --install --wait --create-namespace --namespace $$operator $$operator charts/$$operator \
	    --set-string image.repository=$(REGISTRY)/$$operator,image.tag=$(TAG) $(ARGS); \
	done

undeploy: ## Uninstall the charts from the current context; CRDs, workloads and data stay
	for operator in $(operators); do helm uninstall --ignore-not-found --namespace $$operator $$operator; done
