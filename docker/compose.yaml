# docker compose -f docker/compose.yaml run --rm debian-13 run --target loongarch64
x-confined: &confined
  init: true
  network_mode: none
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  target: full
  network: ${JITRIG_BUILD_NETWORK:-default}

x-arguments: &arguments
  BUILD_TYPE: ${JITRIG_BUILD_TYPE:-Release}
  JITRIG_QEMU_TARGETS: ${JITRIG_QEMU_TARGETS:-}

services:
  debian-12:
    <<: *confined
    image: jitrig-full:debian-12
    build:
      <<: *build
      args: { <<: *arguments, BASE: "debian:12" }

  debian-13:
    <<: *confined
    image: jitrig-full:debian-13
    build:
      <<: *build
      args: { <<: *arguments, BASE: "debian:13" }
