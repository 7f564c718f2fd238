# docker build -f deploy/Dockerfile -t verifyop .
# Add `--build-arg GPU=install` for the cuDNN module.

FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl
ARG GPU=off
# The build sees no driver, so the solver is told which CUDA to choose.
ARG CUDA=13
ENV VERIFYOP_GPU=$GPU CONDA_OVERRIDE_CUDA=$CUDA
WORKDIR /source
COPY . .
RUN ./dev install /opt/verifyop

FROM debian:12-slim
COPY --from=build /opt/verifyop /opt/verifyop
COPY examples/cases /opt/verifyop/examples/cases
COPY deploy/demo.sh /opt/verifyop/deploy/
ENV PATH=/opt/verifyop/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute
# A named volume for --store-dir gets its owner from this directory.
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/verifyop
USER 65532:65532
EXPOSE 50051 50080 9464
ENTRYPOINT ["verifyop-server"]
