# From the root of the checkout: docker build -f infra/Dockerfile -t gaswise .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked \
    && install -s target/release/gaswise /usr/local/bin/gaswise

# Node and npm supply solc where its official builds cannot be had.
FROM node:22-bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home gaswise \
    && install -d -o gaswise -g gaswise /data /home/gaswise/.cache
COPY --from=build /usr/local/bin/gaswise /usr/local/bin/gaswise
USER 10001
WORKDIR /data
ENV HOME=/home/gaswise GASWISE_DATA_DIR=/data
VOLUME /data
EXPOSE 8650
ENTRYPOINT ["gaswise"]
CMD ["--help"]
