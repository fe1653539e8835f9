# Serves the folder mounted at /corpus over HTTP. See docs/http.md.
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /src/
COPY chatvault /src/chatvault
# A comma list, such as opensearch.
ARG EXTRAS
RUN python -m venv /opt/chatvault && /opt/chatvault/bin/pip install --no-cache-dir /src${EXTRAS:+[$EXTRAS]}
# Writable by any user, so that `docker run --user` can name the corpus's owner.
RUN install -d -m 1777 /state && install -d -o 10001 -g 10001 /corpus

ENV PATH=/opt/chatvault/bin:$PATH HOME=/state CHATVAULT_CORPUS_DIR=/corpus
USER 10001:10001
WORKDIR /state
EXPOSE 8750
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8750); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["chatvault"]
CMD ["serve", "--host", "0.0.0.0"]
