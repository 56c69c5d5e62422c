# shellcheck shell=bash
# Builds and runs images with Docker when its engine answers, and otherwise with Buildah.

source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

die() {
  echo "$0: $*" >&2
  exit 2
}

choose_tool() {
  if timeout 20 docker info &> /dev/null; then
    tool=docker
  elif command -v buildah > /dev/null; then
    tool=buildah
    # These work inside a container or a sandbox too.
    export BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot} STORAGE_DRIVER=${STORAGE_DRIVER:-vfs}
    export BUILDAH_LAYERS=${BUILDAH_LAYERS:-true}
  else
    die "no Docker engine answers, and Buildah is not installed: try ci/install containers"
  fi
}

require_distribution() {
  [[ $1 == debian-1[23] ]] || die "'$1' is not debian-12 or debian-13"
}

# bootstrap_base DISTRIBUTION IMAGE: makes a base image from Debian's packages, with no registry.
bootstrap_base() (
  local -A suites=([debian-12]=bookworm [debian-13]=trixie)
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  mmdebstrap --quiet --variant=apt "${suites[$1]}" "$folder/base.tar"
  printf '%s\n' 'FROM scratch' 'ADD base.tar /' > "$folder/Dockerfile"
  "$tool" build --quiet --tag "$2" "$folder" > /dev/null
)

# build_image DISTRIBUTION STAGE BUILD_TYPE: tags it jitrig-STAGE:DISTRIBUTION.
build_image() {
  local base=docker.io/library/debian:${1#debian-}
  if command -v mmdebstrap > /dev/null; then
    base=localhost/jitrig-base:$1
    if ! "$tool" inspect --type image "$base" &> /dev/null; then
      bootstrap_base "$1" "$base"
    fi
  fi
  "$tool" build --file "$source_folder/docker/Dockerfile" --target "$2" --tag "jitrig-$2:$1" \
    ${JITRIG_BUILD_NETWORK:+--network "$JITRIG_BUILD_NETWORK"} \
    --build-arg "BASE=$base" --build-arg "BUILD_TYPE=$3" \
    --build-arg "JITRIG_QEMU_TARGETS=${JITRIG_QEMU_TARGETS:-}" "$source_folder" ||
    die "cannot build jitrig-$2:$1"
}

# run_container IMAGE COMMAND...: as the image's user, with no capabilities.
run_container() (
  if [[ $tool == docker ]]; then
    exec docker run --rm --interactive --init --network none --cap-drop ALL \
      --security-opt no-new-privileges --entrypoint "$2" "$1" "${@:3}"
  fi
  container=$(buildah from --pull-never "$1")
  trap 'buildah rm "$container" > /dev/null' EXIT
  buildah run --cap-drop ALL "$container" -- "${@:2}"
)

# run_jitrig IMAGE FOLDER ARGUMENT...: runs jitrig in a copy of FOLDER, copies that back, and
# returns jitrig's status. A stream needs none of the matching user ids that a mount does.
run_jitrig() {
  # The status travels in a file, since Buildah would report it as a failure of its own.
  # shellcheck disable=SC2016 # The container's shell expands it.
  local script='mkdir job && cd job && tar -x || exit; jitrig "$@" >&2; echo $? > .status; tar -c .'
  tar -C "$2" -c . | run_container "$1" sh -c "$script" sh "${@:3}" |
    tar -C "$2" -x --no-same-owner || return 2
  return "$(< "$2/.status")"
}
