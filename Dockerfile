FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release --package terrane && cp target/release/terrane /terrane

# A Crossplane package, which is an image with a package.yaml, and the function that it runs.
FROM debian:bookworm-slim AS function
COPY --from=build /terrane /usr/local/bin/terrane
RUN --mount=source=package,target=/package \
    { cat /package/crossplane.yaml && echo --- && cat /package/input.yaml; } > /package.yaml
USER 65532:65532
EXPOSE 9443
ENTRYPOINT ["terrane", "function"]

# Git and ssh fetch modules, and tini reaps what providers and provisioners leave behind.
FROM debian:bookworm-slim AS operator
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --create-home terrane
COPY --from=build /terrane /usr/local/bin/terrane
USER 65532:65532
ENTRYPOINT ["tini", "--", "terrane"]
CMD ["operator"]
