FROM python:3.12-slim

# A value of uv's --torch-backend. CUDA 12.9 runs on cards from Turing to RTX 50, and on drivers from version 525.
ARG TORCH_BACKEND=cu129
# With this, a card that needs another build is answered with how to rebuild the image.
ENV LRMT_IN_CONTAINER=1

# For PDF reports, and Devanagari in plots.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libpangoft2-1.0-0 libharfbuzz-subset0 fonts-dejavu-core fonts-lohit-deva \
    && rm -r /var/lib/apt/lists
RUN pip install --no-cache-dir uv
# Libraries first, so that a change to our code does not fetch torch again.
COPY pyproject.toml constraints.txt /opt/lrmt/source/
RUN cd /opt/lrmt/source \
    && uv pip install --system --no-cache --compile-bytecode --torch-backend "$TORCH_BACKEND" \
        -c constraints.txt -r pyproject.toml
COPY . /opt/lrmt/source
RUN uv pip install --system --no-cache --compile-bytecode --no-deps /opt/lrmt/source
COPY docker/make-secrets.sh /opt/lrmt/make-secrets.sh

# A new named volume takes its owner from the folder that it is mounted over.
RUN useradd --create-home --uid 1000 lrmt \
    && install -d -o lrmt -g lrmt /var/lib/lrmt/home /var/lib/lrmt/locks /var/lib/lrmt/models /var/lib/lrmt/secrets
USER lrmt
WORKDIR /corpora
CMD ["lrmt-jobs", "worker", "--scheduler"]
