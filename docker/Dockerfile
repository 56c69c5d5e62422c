ARG BASE=debian:12

FROM ${BASE} AS build
WORKDIR /src
ARG DEBIAN_FRONTEND=noninteractive
COPY ci/install ci/
RUN ci/install build qemu && apt-get install -qq --no-install-recommends ccache dpkg-dev file > /dev/null
COPY . .
# None builds without optimisation, which is quickest.
ARG BUILD_TYPE=Release
# Empty for all of them.
ARG JITRIG_QEMU_TARGETS=
ARG BASE
RUN --mount=type=cache,id=jitrig-ccache,target=/ccache \
    --mount=type=cache,id=jitrig-qemu-${BASE}-${JITRIG_QEMU_TARGETS},target=/root/.cache/jitrig \
    ci/build-qemu \
    && CCACHE_DIR=/ccache ci/build -DCMAKE_BUILD_TYPE=${BUILD_TYPE} -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
      -DJITRIG_BUILD_TESTS=OFF -DJITRIG_WERROR=ON \
    && cpack --config build/CPackConfig.cmake -B /package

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
