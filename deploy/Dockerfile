# From the root of a clone:  docker build -f deploy/Dockerfile -t oddedge:0.1.0 .

FROM mambaorg/micromamba:2.3.2 AS build
USER 0
WORKDIR /source
# conda-forge has a torch without CUDA. The usual wheel for Linux brings gigabytes of it.
COPY deploy/image/environment.yml .
RUN micromamba create --yes --quiet --prefix /opt/oddedge --file environment.yml
COPY . .
RUN deploy/image/install.sh /opt/oddedge

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/oddedge oddedge
COPY --from=build /opt/oddedge /opt/oddedge
ENV PATH=/opt/oddedge/launch:/opt/oddedge/bin:$PATH \
    ODDEDGE_HTTP=0.0.0.0:9464 \
    XDG_STATE_HOME=/var/lib
USER 10001:10001
WORKDIR /var/lib/oddedge
EXPOSE 9464
ENTRYPOINT ["oddedge"]
CMD ["run"]
