# `make help` lists the targets. docs/development.md explains them.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

# The operators that a target is about: `make test-kind OPERATOR=webapp`.
OPERATOR ?= webapp podset chronosdb
# Only the tests whose name holds this text: `make test-kind T=upgrade`.
T ?=
# Tests mostly wait, so more of them run at once than there are cores.
THREADS ?= 4

operators := $(addsuffix -operator,$(OPERATOR:-operator=))
scripts := e2e/scripts

export NOVACRAFT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/novacraft
export NOVACRAFT_STARTED := $(shell date +%s)
export PATH := $(NOVACRAFT_CACHE)/bin:$(PATH)

# Binaries are static, so that they start in an empty image and in etcd's. Naming the target keeps
# that flag away from build scripts and macros, which cannot be static.
ifeq ($(shell uname),Linux)
export CARGO_BUILD_TARGET := $(shell uname -m)-unknown-linux-gnu
export CARGO_TARGET_$(shell uname -m | tr a-z A-Z)_UNKNOWN_LINUX_GNU_RUSTFLAGS := -C target-feature=+crt-static
endif

built := $(or $(CARGO_TARGET_DIR),target)/$(CARGO_BUILD_TARGET)/debug

.PHONY: $(shell sed -n 's/^\([a-z-]*\):.*\#\#.*/\1/p' Makefile)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-20s %s\n", $$1, $$2}' Makefile

# Every cargo command names the whole workspace, so that features unify and dependencies compile once.
build: ## Build the operators (debug)
	@$(scripts)/install-tools build
	cargo build --workspace $(if $(word 3,$(operators)),--bins,$(addprefix --bin ,$(operators)))

lint: ## Check formatting, and lint Rust, shell and charts
	@$(scripts)/install-tools build lint
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	shellcheck --external-sources .ci/run $$(find $(scripts) -type f ! -name '*.yaml')
	helm lint --strict --quiet charts/*-operator

test: test-unit test-control-plane test-kind ## Run every test

test-unit: ## Run the tests that need no cluster
	@$(scripts)/install-tools build
	cargo test --workspace --exclude e2e -- $(T)

test-control-plane: build ## Test the binaries against a real control plane on loopback
	@$(scripts)/install-tools control-plane
	cargo test --workspace --test control_plane -- --test-threads $(THREADS) $(T)

test-kind: build $(if $(E2E_KUBECONFIG),,cluster) ## Test the charts on kind, or on the cluster of E2E_KUBECONFIG
	@$(scripts)/install-tools control-plane
	cargo test --workspace --test kind -- --test-threads $(THREADS) $(T)

kind-deploy: build cluster ## Run the operators as they are now on kind, watching NAMESPACE
	@for operator in $(operators); do $(scripts)/kind-deploy $(built)/$$operator $(or $(NAMESPACE),default); done

cluster: ## Start the kind cluster, or reuse it; its kubeconfig is target/kubeconfig
	@$(scripts)/cluster up

down: ## Delete the kind cluster
	@$(scripts)/cluster down
