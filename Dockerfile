# For a CPU:         docker build -t locket .
# For an NVIDIA GPU: docker build -t locket --build-arg TORCH_BACKEND=cu130 .
# torch's builds bring their own CUDA libraries, so both use the same base image.
FROM python:3.11-slim

ARG TORCH_BACKEND=cpu
COPY requirements.txt /src/
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode --torch-backend "$TORCH_BACKEND" \
        -r /src/requirements.txt
COPY . /src
RUN uv pip install --system --no-cache --compile-bytecode --no-deps /src

RUN useradd --create-home --uid 1000 locket && install -d -o locket -m 700 /data
USER locket
# The volume keeps the home and the downloaded models. It must not keep the sealing secret.
ENV LOCKET_HOME=/data/home HF_HOME=/data/huggingface LOCKET_HOST=0.0.0.0 LOCKET_PORT=7860
VOLUME /data
WORKDIR /data
EXPOSE 7860

# The first start downloads the base model.
HEALTHCHECK --timeout=20s --start-period=15m CMD ["python", "-c", \
    "import httpx, os; httpx.get('http://127.0.0.1:' + os.environ['LOCKET_PORT'] + '/health', timeout=15, trust_env=False).raise_for_status()"]
ENTRYPOINT ["locket"]
CMD ["serve"]
