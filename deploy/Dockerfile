# From the repository's root: docker build -f deploy/Dockerfile -t adaptived .

FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /adaptived ./cmd/adaptived
# Open to every user, since --user may give the daemon that of the service which it watches.
RUN install -d -m 1777 /state/adaptived

# The program is static and carries its time zones.
FROM scratch
# For rediss:// and https upstreams.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /adaptived /adaptived
# Spent quota is kept here.
COPY --from=build --chown=65532:65532 /state/ /var/lib/
ENV STATE_DIRECTORY=/var/lib/adaptived
VOLUME /var/lib/adaptived
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/adaptived"]
