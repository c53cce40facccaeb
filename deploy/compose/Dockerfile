# The node's companions, from the packages that it is tested against.
FROM debian:bookworm-slim AS orthanc
RUN apt-get update \
 && apt-get install -y --no-install-recommends orthanc orthanc-dicomweb \
 && rm -rf /var/lib/apt/lists/* \
 && chown orthanc /var/lib/orthanc
USER orthanc
CMD ["/usr/sbin/Orthanc", "/var/lib/orthanc/orthanc.json"]

FROM node:20-bookworm-slim AS ohif
WORKDIR /ohif
RUN npm pack --silent @ohif/app@3.12.10 && tar --exclude=package/dist/ort -xzf ./*.tgz

FROM debian:bookworm-slim AS gateway
RUN apt-get update \
 && apt-get install -y --no-install-recommends nginx libnginx-mod-stream \
 && rm -rf /var/lib/apt/lists/*
COPY --from=ohif /ohif/package/dist /srv/ohif
USER www-data
CMD ["sh", "-c", "printf 'admin:{PLAIN}%s\\n' \"$VIEWER_PASSWORD\" > /tmp/passwords && exec nginx -e stderr"]
