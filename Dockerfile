# docker build -t regard:0.1.0 .                    serves on a GPU
# docker build -t regard:0.1.0-cpu --target cpu .   serves on a CPU
# docs/deploying.md shows how to put your own models in.

ARG BASE=python:3.11-slim-bookworm
# The names of the bundles to serve, first choice first.
ARG MODELS=vit,swin,t5

# Only regard's dependencies are installed at first, so that a change to its code rebuilds little.
FROM ${BASE} AS builder
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt
WORKDIR /src
COPY pyproject.toml constraints.txt README.md docker/install.sh ./
RUN --mount=type=secret,id=env sh install.sh .

FROM builder AS cpu-packages
RUN --mount=type=secret,id=env \
    /opt/regard/bin/pip uninstall --yes --quiet onnxruntime-gpu && sh install.sh onnxruntime
COPY regard regard
RUN --mount=type=secret,id=env sh install.sh --no-deps --force-reinstall .

FROM builder AS gpu-packages
RUN --mount=type=secret,id=env sh install.sh '.[cuda]'
COPY regard regard
RUN --mount=type=secret,id=env sh install.sh --no-deps --force-reinstall .

FROM builder AS export
# PyPI's own torch brings gigabytes of CUDA, which an export does not use.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN --mount=type=secret,id=env \
    sh install.sh ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} '.[export]'
COPY regard regard
ARG SOURCES="vit=google/vit-base-patch16-224 swin=microsoft/swin-tiny-patch4-window7-224 t5=google-t5/t5-small"
ENV HF_TOKEN_PATH=/run/secrets/hf_token HF_HOME=/tmp/hub
RUN --mount=type=secret,id=env --mount=type=secret,id=hf_token set -ea; \
    if [ -f /run/secrets/env ]; then . /run/secrets/env; fi; \
    mkdir /models; \
    for each in $SOURCES; do \
      /opt/regard/bin/python -m regard export "${each#*=}" --output "/models/${each%%=*}"; \
    done; \
    rm -rf /tmp/hub /models/.*.lock

# `--build-context bundles=FOLDER` takes this stage's place, and then nothing is exported.
FROM scratch AS bundles
COPY --from=export /models /

FROM ${BASE} AS serving
ARG MODELS
# Owned by the user, since a bundle may have been written for its owner's eyes only.
COPY --from=bundles --chown=65532:65532 / /models/
WORKDIR /models
RUN for name in $(echo "$MODELS" | tr , ' '); do [ -f "$name/manifest.json" ] || { \
      echo "No bundle is called $name; set --build-arg MODELS to some of: $(echo *)" >&2; exit 1; \
    }; done
# /dev/shm can be written where the root cannot.
ENV PATH=/opt/regard/bin:$PATH REGARD_HOST=0.0.0.0 REGARD_MODELS=$MODELS TMPDIR=/dev/shm
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["regard"]
CMD ["serve"]

FROM serving AS cpu
COPY --from=cpu-packages /opt/regard /opt/regard
ENV REGARD_DEVICE=cpu

FROM serving AS gpu
COPY --from=gpu-packages /opt/regard /opt/regard
# GKE mounts the driver at this path, and leaves it to the image to look there.
ENV REGARD_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
