# shellcheck shell=bash
# What every script here shares: where things are kept, and how to take turns and report progress.
# shellcheck disable=SC2034

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$scripts/../.." && pwd)
cache=${NOVACRAFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/novacraft}
cluster=novacraft
mkdir -p "$cache/bin"
PATH=$cache/bin:$PATH:/usr/sbin:/sbin

say() { printf '[%3ds] %s\n' $(($(date +%s) - ${NOVACRAFT_STARTED:=$(date +%s)})) "$*" >&2; }
fail() { echo "error: $*" >&2 && exit 1; }
have() { command -v "$1" >/dev/null; }
digest() { if have sha256sum; then sha256sum; else shasum -a 256; fi | cut -c1-12; }

# take_turns NAME "$@": runs this script again under a lock, since checkouts share the cache and the cluster.
# `flock -o` keeps the lock from the containers that the script leaves running.
take_turns() {
  local name=$1
  shift
  [[ ${NOVACRAFT_LOCK:-} != "$name" ]] && have flock || return 0
  NOVACRAFT_LOCK=$name exec flock -o "$cache/$name.lock" "$0" "$@"
}

# Prints `stock` (Docker and public images) or `offline` (Podman and images built from packages).
# The choice holds until `make down`, so that a registry's hiccup does not replace a working cluster.
way() {
  if [[ -n ${KIND_WAY:-} ]]; then
    [[ $KIND_WAY =~ ^(stock|offline)$ ]] || fail "KIND_WAY is '$KIND_WAY'; it must be stock or offline"
    echo "$KIND_WAY"
  elif [[ -s $cache/cluster/way ]]; then
    cat "$cache/cluster/way"
  elif docker_runs && docker pull --quiet busybox >/dev/null 2>&1; then
    echo stock
  else
    echo offline
  fi
}

docker_runs() {
  have docker || return 1
  local endpoint
  endpoint=$(docker context inspect --format '{{.Endpoints.docker.Host}}' 2>/dev/null) || return 1
  [[ $endpoint != unix://* || -S ${endpoint#unix://} ]] && docker info >/dev/null 2>&1
}

# use_way WAY: sets $engine, and what kind and Podman read from the environment.
use_way() {
  if [[ $1 == stock ]]; then engine=docker; else engine=podman; fi
  export KIND_EXPERIMENTAL_PROVIDER=$engine
  [[ $1 == offline ]] || return 0
  # Podman's default limits lie above what a restricted machine grants, so it asks for less.
  export CONTAINERS_CONF=$cache/containers.conf
  cat >"$CONTAINERS_CONF.$$" <<TOML
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=16384:16384"]
pids_limit = 0
[engine]
runtime = "runc"
[network]
network_backend = "netavark"
TOML
  mv "$CONTAINERS_CONF.$$" "$CONTAINERS_CONF"
}

# The etcd releases in the cache, oldest first: a 3.4 and two of 3.5.
etcd_versions() { cat "$cache/etcd/versions"; }
