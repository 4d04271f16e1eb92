# Run ./dev package first. BASE must be the release that the package was built on.
ARG BASE=debian:12-slim
FROM $BASE
COPY build/packages/reprise_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/reprise_*.deb \
        $(dpkg-deb -f /tmp/reprise_*.deb Recommends | tr -d ,) \
    && rm -rf /tmp/reprise_*.deb /var/lib/apt/lists/* \
    && useradd --system --user-group --home-dir /var/cache/reprise reprise \
    && install -d -o reprise -g reprise -m 700 /var/cache/reprise
USER reprise
ENV XDG_CACHE_HOME=/var/cache/reprise
VOLUME /var/cache/reprise
EXPOSE 8080
ENTRYPOINT ["reprise", "serve", "--host", "0.0.0.0"]
