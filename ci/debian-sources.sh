# shellcheck shell=bash
# Fetches from the Debian mirror that the system already uses, with an apt state that needs no root.

# The system's sources of Debian's main component, as "URI SUITE" lines.
debian_sources() {
  # shellcheck disable=SC2016  # apt expands these fields
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' \
    'Created-By: Packages' 'Component: main' | grep -E '/debian(-security)?/ ' | sort -u
}

# private_apt FOLDER ARGUMENT...: apt-get, run in FOLDER, on the sources in FOLDER/sources.list.
private_apt() (
  cd "$1" || return
  mkdir -p lists/partial parts
  apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/parts" \
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)" \
    -o Acquire::Languages=none "${@:2}"
)

# fetch_source_package FOLDER NAME [OPTION...]: downloads the files of a source package.
fetch_source_package() {
  mkdir -p "$1"
  debian_sources | sed 's/.*/deb-src & main/' >"$1/sources.list"
  private_apt "$1" update
  private_apt "$1" source --download-only "${@:2}"
}
