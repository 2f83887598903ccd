# After `./dev wheel`, from the checkout:
#   docker build --file deploy/Dockerfile --tag twinrun dist
# A worker's image needs the jobs' torch and libraries, so build it on one that has them:
#   docker build --file deploy/Dockerfile --tag twinrun-worker --build-arg BASE=YOUR-IMAGE dist
ARG BASE=python:3.12-slim
FROM ${BASE}
USER root
# PyTorch's own images use the system's Python, where pip otherwise refuses to install.
RUN --mount=type=bind,target=/dist \
    PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --no-index /dist/twinrun-*.whl \
    && useradd --uid 10001 --user-group --home-dir /var/lib/twinrun --create-home twinrun
USER 10001:10001
ENV TWINRUN_HOME=/var/lib/twinrun
VOLUME /var/lib/twinrun
EXPOSE 7447 7448
ENTRYPOINT ["twinrun"]
CMD ["--help"]
