# From the top of the repository: docker build -f deploy/Dockerfile -t stream-ts .

# The full image has compilers, for platforms where a library has no wheel.
FROM python:3.11.14-trixie AS build
COPY pyproject.toml constraints.txt README.md /src/
COPY deploy/precompile.py /src/deploy/
COPY stream_ts /src/stream_ts
RUN python -m venv /opt/stream-ts
RUN /opt/stream-ts/bin/pip install --no-cache-dir -c /src/constraints.txt /src
# Compiles the engine, the learners and the server. The code is for the baseline of this kind of
# processor, so the image starts on any model without compiling.
ENV NUMBA_CACHE_DIR=/var/cache/stream-ts NUMBA_CPU_NAME=generic
RUN /opt/stream-ts/bin/python -c "from stream_ts.state.warmup import warm_up; warm_up()"
RUN /opt/stream-ts/bin/python -c "from stream_ts.serving.http.server import warm_up; warm_up()"

FROM python:3.11.14-slim-trixie
RUN useradd --uid 10001 --user-group --create-home stream-ts
COPY --from=build /opt/stream-ts /opt/stream-ts
COPY --from=build --chown=10001:10001 /var/cache/stream-ts /var/cache/stream-ts
ENV PATH=/opt/stream-ts/bin:$PATH
ENV NUMBA_CACHE_DIR=/var/cache/stream-ts NUMBA_CPU_NAME=generic
USER 10001:10001
WORKDIR /home/stream-ts
ENTRYPOINT ["stream-ts"]
CMD ["--help"]
