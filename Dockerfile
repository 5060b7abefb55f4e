FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/phenoserve
ENV PATH=/opt/phenoserve/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
# The CPU build of PyTorch is gigabytes smaller than the default one.
COPY constraints.txt .
RUN pip install --constraint constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch
COPY . .
RUN pip install --constraint constraints.txt .

FROM python:3.11-slim-bookworm
COPY --from=build /opt/phenoserve /opt/phenoserve
RUN useradd --system --uid 10001 --create-home phenoserve && install --directory --owner phenoserve /var/cache/phenoserve
ENV PATH=/opt/phenoserve/bin:$PATH NUMBA_CACHE_DIR=/var/cache/phenoserve
USER phenoserve
WORKDIR /home/phenoserve
EXPOSE 8000
ENTRYPOINT ["phenoserve"]
CMD ["serve", "--host", "0.0.0.0"]
