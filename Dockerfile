FROM python:3.15-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY migrations migrations
RUN python -m venv /opt/smriti && /opt/smriti/bin/pip install --no-cache-dir --constraint constraints.txt '.[otel]'

FROM python:3.15-slim
RUN useradd --system --uid 10001 smriti && install -d -o smriti -m 700 /data
COPY --from=build /opt/smriti /opt/smriti
ENV PATH=/opt/smriti/bin:$PATH SMRITI_DATABASE_URL=sqlite:////data/smriti.db
USER smriti
VOLUME /data
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=8s --start-period=20s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["smriti", "serve", "--host", "0.0.0.0"]
