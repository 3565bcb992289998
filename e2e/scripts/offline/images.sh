# shellcheck shell=bash
# Functions for making small images without a base image, and for the cluster's own registry.

# import_image TAG ROOT [DOCKERFILE_LINE...]
import_image() {
  local tag=$1 root=$2 line changes=(--change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin')
  shift 2
  for line; do changes+=(--change "$line"); done
  install -d -m 1777 "$root/tmp"
  tar -C "$root" --owner 0 --group 0 -c . | "${engine:-podman}" import "${changes[@]}" - "$tag" >/dev/null 2>"$root.log" ||
    fail "$(cat "$root.log")"
  rm "$root.log"
}

# add_program ROOT PROGRAM [DESTINATION]: copies a program and the libraries that it loads.
add_program() {
  install -D "$2" "$1/${3:-usr/local/bin/$(basename "$2")}"
  # ldd calls a position-independent Go program static, yet it needs the loader: hence /bin/true.
  { ldd /bin/true "$2" 2>/dev/null || true; } | grep -oP '/\S+(?= \()' | while read -r library; do
    install -D "$library" "$1/$library"
  done
}

# The nodes take this one registry for every public one, so an image's host is left out of its name there.
# shellcheck disable=SC2154 # $cluster is from common.sh.
registry() { echo "$(podman inspect -f '{{.NetworkSettings.Networks.kind.IPAddress}}' "$cluster-control-plane"):5000"; }

# is_published REPOSITORY:TAG
is_published() {
  podman exec "$cluster-control-plane" test -e \
    "/var/lib/docker-registry/docker/registry/v2/repositories/${1%:*}/_manifests/tags/${1#*:}/current/link"
}

# push_image LOCAL_IMAGE REPOSITORY:TAG
push_image() { podman push --quiet --tls-verify=false "$1" "$(registry)/$2"; }

# load_image REPOSITORY:TAG BUILD...: gives the cluster an image, and prints its full name. BUILD is a command that
# makes the image of the name that is added to it. It runs only if the image is new.
# shellcheck disable=SC2154 # $way is the caller's.
load_image() {
  local name=$1 image=ghcr.io/$1
  shift
  if [[ $way == stock ]]; then
    docker image inspect "$image" >/dev/null 2>&1 || "$@" "$image"
    kind load docker-image --name "$cluster" "$image" >&2
  elif ! is_published "$name"; then
    "$@" "$image"
    push_image "$image" "$name"
    podman rmi "$image" >/dev/null
  fi
  echo "$image"
}
