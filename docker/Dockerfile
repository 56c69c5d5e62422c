# Only layers cache work here, so the classic builder, BuildKit and Buildah all take this file.
ARG BASE=debian:12

# What QEMU is built from, and no more, so that a change elsewhere does not build it again.
FROM ${BASE} AS bridge
COPY . /src
RUN mkdir /bridge && cd /src && cp -r --parents ci/build-qemu ci/debian-sources.sh harness/plugin/qemu \
      targets/*/qemu_cpu.h /bridge

FROM ${BASE} AS build
WORKDIR /src
COPY ci/install ci/
RUN ci/install build qemu package:file
COPY --from=bridge /bridge .
# Empty for all of them.
ARG JITRIG_QEMU_TARGETS=
RUN ci/build-qemu && rm -r /root/.cache/jitrig/qemu-*/work
COPY . .
# None builds without optimisation, which is quickest.
ARG BUILD_TYPE=Release
RUN ci/build -DCMAKE_BUILD_TYPE=${BUILD_TYPE} -DJITRIG_BUILD_TESTS=OFF -DJITRIG_WERROR=ON \
    && cpack --config build/CPackConfig.cmake -B /package -D CPACK_DEBIAN_COMPRESSION_TYPE=zstd \
    && rm -r build /package/_CPack_Packages

# The package and what it depends on, and no more.
FROM ${BASE} AS runtime
COPY --from=build /package/*.deb /tmp/
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends /tmp/*.deb > /dev/null \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && echo 'jitrig:*:1000:1000::/home/jitrig:/bin/sh' >> /etc/passwd \
    && install --directory --owner 1000 --group 1000 /home/jitrig
USER 1000
WORKDIR /home/jitrig
ENTRYPOINT ["jitrig"]
CMD ["run"]

# With the optional tools too, so that every scenario can run.
FROM runtime AS full
USER 0
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      clang-19 lld-19 lldb-19 python3-lldb-19 > /dev/null \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
USER 1000
